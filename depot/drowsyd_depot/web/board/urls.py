from django.urls import path

from drowsyd_depot.web.board import views

urlpatterns = [
    path("", views.show_board, {"template_name": "board/board.html"}, name="board"),
    path("board", views.show_board, {"template_name": "board/table.html"}, name="board_table"),
    path(
        "vehicles/<int:vehicle_id>/acknowledge", views.acknowledge_alarms, name="acknowledge_alarms"
    ),
]
