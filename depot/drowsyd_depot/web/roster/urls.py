from django.urls import path

from drowsyd_depot.web.roster import views

urlpatterns = [
    path("roster/", views.show_roster, name="roster"),
    path("roster/history/", views.show_history, name="roster_history"),
    path("roster/<int:shift_id>/shorten", views.end_shift, name="end_shift"),
]
