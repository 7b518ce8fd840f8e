"""Writes small signals files, as a user would."""

_HEADER = "t,face,eyes_shut,eyes_visible,yawning,head_down,pitch_deg,yaw_deg,speed_kmh,pressed\n"


def write_signals_file(path, segments, start_s=0, fps=10, get_speed_kmh=lambda t: ""):
    """Each of `segments` is (duration_s, eyes_shut)."""
    values = [value for duration_s, value in segments for _ in range(round(duration_s * fps))]
    times = (round(start_s + index / fps, 4) for index in range(len(values)))
    rows = (
        f"{t},1,{eyes_shut},0.98,0.02,0.02,0,0,{get_speed_kmh(t)},0\n"
        for t, eyes_shut in zip(times, values, strict=True)
    )
    path.write_text(_HEADER + "".join(rows))
    return path
