"""What a payload measured, under the normalised names. A missing reading is None; 0.0 counts."""

from tailrace.factory.contract.fields import Fields, group, groups, number, text

SENSOR_READINGS = ("temperature_celsius", "humidity_percent", "pressure_hpa")
AI_SCORES = ("fire_score", "fall_score", "bend_score")
USAGES = ("cpu_usage_percent", "memory_usage_percent", "disk_usage_percent")


def factory_readings(payload: Fields) -> dict[str, float | None]:
    sensor, ai_result = _sampled(payload.get("sensor")), _sampled(payload.get("ai_result"))
    return {
        **{name: number(sensor.get(f"{name}_avg")) for name in SENSOR_READINGS},
        **{name: number(ai_result.get(name)) for name in AI_SCORES},
    }


def node_readings(payload: Fields) -> list[dict[str, str | float | None]]:
    return [
        {
            "node_id": text(node.get("node_id")) or text(node.get("name")),
            "role": text(node.get("role")),
            **{name: number(node.get(name)) for name in USAGES},
        }
        for node in groups(payload.get("nodes"))
    ]


def _sampled(value: object) -> Fields:
    """A group that sent `sample_count: 0` holds placeholders. One that sent no count does not."""
    fields = group(value)
    return {} if number(fields.get("sample_count")) == 0 else fields
