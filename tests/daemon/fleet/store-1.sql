-- An event store of format 1, as release 0.2.0 wrote it. Never change this file.
BEGIN TRANSACTION;
CREATE TABLE events (
    id TEXT NOT NULL UNIQUE, vehicle TEXT NOT NULL, trip TEXT NOT NULL, boot TEXT NOT NULL,
    uptime_s REAL NOT NULL, time REAL NOT NULL, clock_set INTEGER NOT NULL, event TEXT NOT NULL,
    ended INTEGER NOT NULL, silent INTEGER NOT NULL, duration_s REAL, peak_probability REAL,
    model TEXT NOT NULL, speed_kmh REAL, latitude REAL, longitude REAL, details TEXT NOT NULL,
    sent INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "events" VALUES('c72714fcc8c5495b9c613ee917294084','truck','trip','boot',0.0,1803902400.0,1,'fault',1,0,1.5,NULL,'m',80.0,NULL,NULL,'{"part": "disk"}',0);
CREATE TABLE periods (
    vehicle TEXT NOT NULL, trip TEXT NOT NULL, uptime_s REAL NOT NULL, time REAL NOT NULL,
    clock_set INTEGER NOT NULL, monitored_s REAL NOT NULL, blind_s REAL NOT NULL,
    standing_s REAL NOT NULL
);
INSERT INTO "periods" VALUES('truck','trip',0.0,1803902400.0,1,45.0,15.0,0.0);
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_unsent ON events (sent) WHERE sent = 0;
COMMIT;
PRAGMA application_id = 1685223268;
PRAGMA user_version = 1;
