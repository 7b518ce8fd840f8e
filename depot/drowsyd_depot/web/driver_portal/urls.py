from django.urls import path

from drowsyd_depot.web.driver_portal import views

urlpatterns = [
    path("", views.show_own_episodes, name="own_episodes"),
    path("<int:episode_id>/", views.show_own_episode, name="own_episode"),
    path("<int:episode_id>/clip.mp4", views.serve_own_clip, name="own_clip"),
]
