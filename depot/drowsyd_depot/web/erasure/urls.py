from django.urls import path

from drowsyd_depot.web.erasure import views

urlpatterns = [
    path("drivers/<int:driver_id>/export", views.export_driver, name="export_driver"),
    path("drivers/<int:driver_id>/erase", views.erase_driver, name="erase_driver"),
]
