import tempfile

from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from drowsyd_depot.accounts.audit import log_action
from drowsyd_depot.models import Driver, Role
from drowsyd_depot.privacy import erasure, export
from drowsyd_depot.web.erasure.forms import ErasureConfirmationForm
from drowsyd_depot.web.permissions import AuthenticatedRequest, require_role


@require_role(Role.ADMIN)
def export_driver(request: AuthenticatedRequest, driver_id: int) -> FileResponse:
    driver = get_object_or_404(Driver, id=driver_id)
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    export.export_driver(driver, file)
    log_action(request.user, "exported a driver's data", f"driver {driver_id}")
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=f"driver-{driver_id}.zip")


@require_POST
@require_role(Role.ADMIN)
def erase_driver(request: AuthenticatedRequest, driver_id: int) -> HttpResponse:
    driver = get_object_or_404(Driver, id=driver_id)
    if not ErasureConfirmationForm(request.POST, driver).is_valid():
        messages.error(request, "Nothing was erased: that is not this driver's name.")
        return redirect("driver", driver_id)
    log_action(request.user, "erased a driver", f"driver {driver_id}")
    erasure.erase_driver(driver)
    messages.success(request, "The driver is erased.")
    return redirect("drivers")
