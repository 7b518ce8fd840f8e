from django.urls import path

from drowsyd_depot.web.export import views

urlpatterns = [
    path("", views.show_tables, name="export"),
    path("<slug:table_name>.csv", views.export_table, name="export_table"),
]
