"""A buzzer, a seat shaker, a status light and a button, through gpiozero."""

import math
import time
import warnings
from contextlib import ExitStack

from drowsyd.core.step import Step
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.protocol.events import Sound

_UPDATE_INTERVAL_S = 0.05
_PULSE_DURATIONS_S = {Sound.DROWSY: 1.0, Sound.DISTRACTED: 0.3, Sound.FAULT: 0.3}
_BEEP_PERIOD_S, _BEEP_S = 0.3, 0.18  # the rhythm of the alarm tone
_BLINK_PERIOD_S = 1.0
_STEP_TIMEOUT_S = 3.0  # the light starts to blink if the main loop hangs
_DEBOUNCE_S = 0.03


class GpioOutput(Output):
    name = "gpio"
    alerts_driver = True

    @classmethod
    def is_enabled(cls, context: OutputContext) -> bool:
        return bool(context.config.gpio.output_pins or context.config.gpio.button_pin)

    def __init__(self, context: OutputContext) -> None:
        super().__init__(context)
        self._is_alarm_active = False
        self._healthy_until = -math.inf
        self._pulse_end_times = dict.fromkeys(_PULSE_DURATIONS_S, -math.inf)

    def handle_step(self, step: Step) -> None:
        now, decision = time.monotonic(), step.decision
        is_healthy = step.decision.is_driver_visible and not step.inputs.faults
        self._is_alarm_active = bool(decision.alarm)
        self._healthy_until = now + _STEP_TIMEOUT_S if is_healthy else now
        if decision.chime in _PULSE_DURATIONS_S:
            self._pulse_end_times[decision.chime] = now + _PULSE_DURATIONS_S[decision.chime]

    def _compute_levels(self, now: float) -> dict[str, bool]:
        active_pulses = {
            sound for sound, end_time in self._pulse_end_times.items() if now < end_time
        }
        is_alerting = self._is_alarm_active or Sound.DROWSY in active_pulses
        is_beep = is_alerting and now % _BEEP_PERIOD_S < _BEEP_S
        return {
            "buzzer": is_beep or Sound.FAULT in active_pulses or Sound.DISTRACTED in active_pulses,
            "shaker": is_alerting,
            "light": now < self._healthy_until or now % _BLINK_PERIOD_S < _BLINK_PERIOD_S / 2,
        }

    def _open_devices(self, stack: ExitStack) -> dict:
        import gpiozero

        warnings.simplefilter("ignore", gpiozero.PinFactoryFallback)
        settings, devices = self.context.config.gpio, {}
        for name, pin in settings.output_pins.items():
            device = gpiozero.DigitalOutputDevice(pin, active_high=settings.active_high)
            devices[name] = stack.enter_context(device)
            stack.callback(device.off)
        if settings.button_pin:
            button = gpiozero.DigitalInputDevice(
                settings.button_pin, pull_up=True, bounce_time=_DEBOUNCE_S
            )
            stack.enter_context(button).when_activated = self.context.button.press
        return devices

    def run_loop(self) -> None:
        with ExitStack() as stack:
            try:
                devices = self._open_devices(stack)
            except Exception as error:  # gpiozero may be missing, and its errors vary by driver
                raise OSError(str(error) or type(error).__name__) from error
            self.problem, previous_levels = None, dict.fromkeys(devices, False)
            while not self.stop_event.wait(_UPDATE_INTERVAL_S):
                levels = self._compute_levels(time.monotonic())
                for name, device in devices.items():
                    if levels[name] != previous_levels[name]:
                        device.value = levels[name]
                previous_levels = levels
