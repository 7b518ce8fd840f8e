from django.urls import path

from drowsyd_depot.web.reviews import views

urlpatterns = [
    path("review/", views.show_queue, name="review_queue"),
    path("review/<int:episode_id>/", views.show_episode, name="episode"),
    path("review/<int:episode_id>/save", views.save_review, name="save_review"),
    path("review/<int:episode_id>/keep", views.keep_verdict, name="keep_verdict"),
    path("review/<int:episode_id>/next", views.redirect_to_next_episode, name="next_episode"),
    path("review/<int:episode_id>/clip.mp4", views.serve_clip, name="clip"),
    path("review/labels.zip", views.download_labels, name="download_labels"),
]
