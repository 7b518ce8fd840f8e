"""Backup and restore, on both databases, and the transfer from SQLite to PostgreSQL."""

import zipfile
from pathlib import Path

import pytest

from drowsyd_depot.demo.simulation import serialize_message
from support.depot_tables import fill_and_read_tables
from support.depots import TIMEOUT_S, DepotProcess, build_alarm, connect_publisher, run_mosquitto
from support.polling import wait_until


@pytest.mark.slow(duration_s=10)
def test_backup_of_running_depot_restores_identical_data(tmp_path, create_database):
    depot, backup_path = (
        DepotProcess(tmp_path / "depot", create_database()),
        tmp_path / "backup.zip",
    )
    with (
        run_mosquitto(tmp_path) as port,
        depot.start_server(port),
        connect_publisher(port) as publish,
    ):
        assert "already running" in depot.try_command("serve", "--port", 0).stderr
        publish(*(serialize_message(build_alarm(10 * index)) for index in range(5)))
        wait_until(lambda: depot.count_rows("episode") == 5, TIMEOUT_S)
        wait_until(lambda: not depot.count_rows("trip", "stale_since IS NOT NULL"), TIMEOUT_S)
        depot.run_command("enrol", "truck", "--url", "mqtts://depot.example")
        expected_tables = fill_and_read_tables(depot)
        depot.run_command("backup", backup_path)
    assert backup_path.stat().st_mode & 0o077 == 0
    assert "not empty" in depot.try_command("restore", backup_path).stderr

    restored = DepotProcess(tmp_path / "restored", create_database())
    restored.run_command("restore", backup_path)
    assert fill_and_read_tables(restored) == expected_tables
    for name in ("secrets.json", "mosquitto/passwords"):
        assert (restored.directory / name).read_text() == (depot.directory / name).read_text()
    broker_config = (restored.directory / "mosquitto/mosquitto.conf").read_text()
    assert f"{restored.directory}/mosquitto/access" in broker_config
    assert restored.count_rows("episode") == 5
    restored.run_command("revoke", "truck")
    assert "truck" not in (restored.directory / "mosquitto/passwords").read_text()


def extract_release_0_4_1_depot(directory):
    with zipfile.ZipFile(Path(__file__).with_name("release_0_4_1") / "sqlite.zip") as archive:
        archive.extractall(directory)
    return DepotProcess(directory)


@pytest.mark.slow(duration_s=10)
def test_transfer_migrates_and_copies_every_row_to_postgresql(tmp_path, create_postgresql_database):
    source = extract_release_0_4_1_depot(tmp_path)
    sqlite_settings = (tmp_path / "depot.toml").read_text()

    def transfer_database():
        target = DepotProcess(tmp_path, create_postgresql_database())
        target.run_command("transfer")
        return target

    target = transfer_database()
    assert target.count_rows("episode") == source.count_rows("episode") > 0
    assert "not empty" in target.try_command("transfer").stderr

    (tmp_path / "depot.toml").write_text(sqlite_settings)
    expected_tables = fill_and_read_tables(source)  # with rows in the tables that 0.4.1 lacks
    target = transfer_database()
    assert fill_and_read_tables(target) == expected_tables
    target.run_command("enrol", "new", "--url", "mqtt://depot")  # needs sequences and triggers
    assert target.count_rows("change") == source.count_rows("change") + 1
