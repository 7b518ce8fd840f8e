from django.urls import path

from drowsyd_depot.web.statistics import views

urlpatterns = [
    path("drivers/", views.show_driver_ranking, name="drivers"),
    path("drivers/<int:driver_id>/", views.show_driver, name="driver"),
    path("vehicles/", views.show_vehicle_ranking, name="vehicles"),
    path("vehicles/<int:vehicle_id>/", views.show_vehicle, name="vehicle"),
    path("trips/<int:trip_id>/", views.show_trip, name="trip"),
    path("changes/", views.show_changes, name="changes"),
]
