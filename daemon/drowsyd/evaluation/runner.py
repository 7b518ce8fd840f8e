"""Runs the network over labelled clips once, and the policy over its signals as often as needed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from drowsyd.config.schema import Config
from drowsyd.core.observation import Observation
from drowsyd.core.step import Inputs, Step
from drowsyd.evaluation.fatigue import RatedLevel, match_ratings
from drowsyd.evaluation.labels import Clip, SleepinessRating, is_signals_file
from drowsyd.evaluation.lead_in import ObservedClip, build_lead_ins
from drowsyd.evaluation.parallel import map_in_parallel
from drowsyd.evaluation.scoring import DETECTION_RULES, find_detection_delay, run_policy, score_clip
from drowsyd.evaluation.summary import ClipResult, summarize_results
from drowsyd.evaluation.windows import predict_windows
from drowsyd.media.video import VideoFile
from drowsyd.monitor import replay_frames
from drowsyd.perception.model import Model
from drowsyd.policy.replay import replay_signals
from drowsyd.store.signals_file import read_signals

ProgressWrapper = Callable[[Iterable], Iterable]


def _replay_clip(
    path: Path, model: Model, config: Config, rate_fps: float | None
) -> Iterator[Step]:
    if is_signals_file(path):
        return replay_signals(read_signals(path), config)
    return replay_frames(VideoFile(path, model.reads_full_frames, rate_fps), model, config)


def observe_clips(
    clips: Sequence[Clip],
    model: Model,
    config: Config,
    progress: ProgressWrapper = iter,
    rate_fps: float | None = None,
) -> list[ObservedClip]:
    def generate_observations(clip: Clip) -> Iterator[Observation]:
        for step in _replay_clip(clip.path, model, config, rate_fps):
            yield step.observation
        clip.validate_duration(step.t)

    with closing(map_in_parallel(generate_observations, clips)) as results:
        return [
            ObservedClip(clip, observations)
            for clip, observations in zip(clips, progress(results), strict=True)
        ]


def measure_fatigue_levels(
    ratings: Mapping[Clip, Sequence[SleepinessRating]],
    observed_clips: Sequence[ObservedClip],
    model: Model,
    config: Config,
    progress: ProgressWrapper = iter,
    rate_fps: float | None = None,
) -> list[RatedLevel]:
    """Videos in `observed_clips` are not decoded again. A signals file supplies its own speed."""
    observations = {observed.clip: observed.observations for observed in observed_clips}

    def generate_samples(clip: Clip) -> Iterator[tuple[float, int]]:
        if clip in observations and not is_signals_file(clip.path):
            steps = replay_signals(((item, Inputs()) for item in observations[clip]), config)
        else:
            steps = _replay_clip(clip.path, model, config, rate_fps)
        return ((step.t, step.decision.fatigue_level) for step in steps)

    with closing(map_in_parallel(generate_samples, ratings)) as results:
        return [
            rated_level
            for clip, samples in zip(ratings, progress(results), strict=True)
            for rated_level in match_ratings(clip, ratings[clip], samples)
        ]


def score_clips(observed_clips: Sequence[ObservedClip], config: Config) -> list[ClipResult]:
    results = []
    for observed, lead_in in zip(observed_clips, build_lead_ins(observed_clips), strict=True):
        clip, observations = observed.clip, observed.observations
        spans = [span for span in clip.spans if span.kind in DETECTION_RULES and lead_in]
        events = run_policy([*lead_in, *observations], config).events if spans else ()
        results.append(
            ClipResult(
                clip=clip,
                duration_s=observed.end_s - observed.start_s,
                cold_start_score=score_clip(
                    clip,
                    run_policy(observations, config),
                    observed.end_s,
                    config.policy.sleep_s,
                    observed.start_s,
                ),
                after_awake_delays=[(span, find_detection_delay(span, events)) for span in spans],
                predictions=predict_windows(clip, observations),
            )
        )
    return results


def build_summary(observed_clips: Sequence[ObservedClip], model: Model, config: Config) -> dict:
    return {
        "model": model.version,
        **summarize_results(score_clips(observed_clips, config), config.thresholds.drowsy),
    }


def evaluate_model(
    clips: Sequence[Clip], model: Model, config: Config, progress: ProgressWrapper = iter
) -> dict:
    return build_summary(observe_clips(clips, model, config, progress), model, config)
