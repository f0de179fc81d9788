"""The pipeline's settings. Each has Aegis-Pi's default, and its variable where it has one."""

import os
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, MsgspecError, Struct, convert, json, structs, to_builtins, toml

from tailrace import UsageError
from tailrace.factory.contract.readings import AI_SCORES, SENSOR_READINGS

Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Whole = Annotated[int, Meta(gt=0, le=10**9)]
Ramp = tuple[float, float]  # The penalty is nothing at the first value, and whole at the second.


class _Group(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Weights(_Group, frozen=True):
    temperature: Amount = 10.0
    humidity: Amount = 5.0
    pressure: Amount = 5.0
    ai_event_rate: Amount = 15.0
    node_status: Amount = 20.0
    pod_health: Amount = 15.0
    device_availability: Amount = 10.0
    storage_pressure: Amount = 5.0
    network_reachability: Amount = 5.0
    data_freshness: Amount = 10.0
    sensor_freshness: Amount = 10.0


class RiskSettings(_Group, frozen=True):
    """The gates for temperature and humidity fire at the end of their ramps."""

    weights: Weights = Weights()
    temperature: Ramp = (32, 38)
    extreme_heat_margin: Amount = 22  # This far above the ramp's end, heat is a danger.
    extreme_cold: Annotated[float, Meta(ge=-1e9, le=1e9)] = -30
    humidity: Ramp = (70, 85)
    low_pressure: Ramp = (990, 970)
    high_pressure: Ramp = (1030, 1050)
    disk: Ramp = (75, 90)
    infra_age_seconds: Ramp = (60, 120)  # Past these, the pipeline status is warning, critical.
    sensor_age_seconds: Ramp = (60, 120)  # Past these, sensor data is stale, lost.
    outage_seconds: Amount = 300
    ai_danger: Amount = 0.95
    ai_warning: Amount = 0.8
    ai_warning_with_sound: Amount = 0.6
    sound_penalty: Amount = 0.05
    required_devices: tuple[str, ...] = ("bme280", "camera", "microphone")
    sensor_device: str = "bme280"
    absent_readings: tuple[str, ...] = ()  # Those that the factory has no sensor for.
    safe_from: Amount = 85
    warning_from: Amount = 50
    warning_cap: Amount = 84.0
    danger_cap: Amount = 49.0
    danger_contribution: Amount = 20

    def __post_init__(self) -> None:
        rising = "temperature", "humidity", "high_pressure", "disk"
        for name in (*rising, "infra_age_seconds", "sensor_age_seconds"):
            if not getattr(self, name)[0] < getattr(self, name)[1]:
                raise ValueError(f"{name} must go from a lower value to a higher")
        if not self.low_pressure[0] > self.low_pressure[1]:
            raise ValueError("low_pressure must go from a higher value to a lower")
        if not set(self.absent_readings) <= set(names := SENSOR_READINGS + AI_SCORES):
            raise ValueError(f"absent_readings must be among {', '.join(names)}")


class Settings(_Group, frozen=True):
    factory_ids: tuple[str, ...] = ("factory-a", "factory-b", "factory-c")  # On AWS's schedules.
    future_tolerance_seconds: Amount = 300
    history_ttl_hours: Positive = 2
    graph_ttl_hours: Positive = 48
    object_ttl_days: Whole | None = None  # None keeps objects for good.
    bucket_minutes: Whole = 5
    lookback_buckets: Whole = 1
    graph_delay_seconds: Amount = 15  # Devices deliver 5-6 s late.
    expected_sample_interval_seconds: Annotated[float, Meta(ge=0.001, le=3600)] = 3
    ai_score_threshold: Amount = 0.7
    s3_output_prefix: str = "processed_agg"
    alert_webhook_url: str | None = None
    alert_webhook_urls: dict[str, str] = {}  # By factory.
    warning_cooldown_seconds: Amount = 900
    danger_cooldown_seconds: Amount = 300
    allowed_factory_ids: tuple[str, ...] = ("factory-a",)  # For uploads; "*" is any.
    max_file_bytes: Whole = 5_242_880
    presign_expires_in_seconds: Whole = 300
    presign_shared_token: str | None = None
    risk: RiskSettings = RiskSettings()
    factory_risk: dict[str, RiskSettings] = {}

    def __post_init__(self) -> None:
        if self.bucket_minutes < 1 or 60 % self.bucket_minutes:
            raise ValueError("bucket_minutes must divide 60")

    @property
    def bucket_ms(self) -> int:
        return self.bucket_minutes * 60_000

    def risk_of(self, factory_id: str) -> RiskSettings:
        return self.factory_risk.get(factory_id, self.risk)

    def take_risk(self, other: "Settings") -> None:
        """Change the risk thresholds for all who hold these settings. Nothing else ever changes."""
        structs.force_setattr(self, "risk", other.risk)
        structs.force_setattr(self, "factory_risk", other.factory_risk)


def load_settings(
    path: str | dict[str, Any] | None = None, environment: Mapping[str, str] = os.environ
) -> Settings:
    """Read a TOML file or its table, and over it the variables: a setting's name in upper case.

    A list's variable has commas, and a table's is JSON. `factory_risk.ID` changes `risk` for one.
    """
    try:
        values = _from_file(path) | _from_variables(environment)
        common = to_builtins(convert(values.get("risk", {}), RiskSettings))
        own = convert(values.get("factory_risk", {}), dict[str, dict[str, Any]])
        values["factory_risk"] = {name: _overlaid(common, it) for name, it in own.items()}
        return convert(values, Settings, strict=False)
    except OSError as error:
        raise UsageError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except (MsgspecError, UnicodeError) as error:
        fix = "docs/factory.md lists the settings and their variables."
        raise UsageError(f"A setting is wrong: {error}.", fix=fix) from None


def _from_file(path: str | dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(path, str):
        return path or {}
    with open(path, "rb") as file:
        return toml.decode(file.read(), type=dict[str, Any])


def _from_variables(environment: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in Settings.__struct_fields__:
        if text := environment.get(name.upper(), "").strip():
            if name.endswith("_ids"):
                values[name] = [it.strip() for it in text.split(",") if it.strip()]
            else:
                values[name] = json.decode(text) if name.endswith(("risk", "_urls")) else text
    return values


def _overlaid(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _overlaid(under.get(name), it) for name, it in over.items()}
