"""Each table here gets a list endpoint, a CSV endpoint and a row on the page Export."""

from drowsyd_depot.tables import administration, episodes, figures, roster, trips, vehicles

TABLES = {
    table_class.name: table_class()
    for table_class in (
        episodes.EpisodeTable,
        episodes.ReviewTable,
        episodes.DisputeTable,
        trips.TripTable,
        trips.EventTable,
        vehicles.VehicleTable,
        figures.VehicleTotalsTable,
        roster.DriverTable,
        figures.DriverTotalsTable,
        figures.DriverDayTable,
        roster.ShiftTable,
        roster.RosterChangeTable,
        administration.UserTable,
        administration.AuditLogTable,
        administration.RejectedMessageTable,
    )
}
