import random

import pytest
from formats.unpacked import run_file

from tailrace.formats.influx.lines import lines_of, parse_line, parse_series


def parsed(line):
    faults = []
    series, fields, time = parse_line(line, faults)
    return *parse_series(series), fields, time, faults


def test_each_type_of_field():
    fields = {"a": 1.0, "b": -2, "c": 3, "d": True, "e": False, "f": -1.5e3, "g": 'x "y", z=\\'}
    line = r'm a=1,b=-2i,c=3u,d=T,e=false,f=-1.5e+3,g="x \"y\", z=\\" -5'
    assert parsed(line) == ("m", {}, fields, -5, [])


def test_field_that_is_no_value_costs_no_other():
    *_, fields, _, faults = parsed("m a=1,b=oops,c=,d=1.5i")
    assert (fields, len(faults)) == ({"a": 1}, 3)


@pytest.mark.parametrize(
    "line", ["m", "m a", "m,t a=1", ",t=1 a=1", "m a=1 x", "m a=1 1 2", 'm a="x']
)
def test_malformed_line_is_refused(line):
    with pytest.raises(ValueError, match=r"line protocol|whole number|measurement"):
        parsed(line)


def test_whatever_the_official_client_writes_is_read_back():
    client, chance = pytest.importorskip("influxdb_client"), random.Random(3)

    def word(letters='ab ,="é#'):
        return "x" + "".join(chance.choices(letters, k=chance.randrange(5)))

    for _ in range(500):
        name, tags = word("ab ,é"), {word(): word() for _ in range(chance.randrange(3))}
        values = [word('a ,="\\\n'), chance.random(), chance.randrange(-9, 9), True]
        fields = {word(): chance.choice(values) for _ in range(chance.randrange(1, 4))}
        point = {"measurement": name, "tags": tags, "fields": fields, "time": 5}
        text = client.Point.from_dict(point).to_line_protocol()
        lines = [line for _, line in lines_of(f"{text}\n{text}\n")]
        assert list(map(parsed, lines)) == [(name, tags, fields, 5, [])] * 2


@pytest.mark.parametrize(("more", "time"), [("", 2000), (", timestamp_unit='SECONDS'", 2 * 10**12)])
def test_stream_takes_its_columns_from_tags_and_fields(tmp_path, capfd, more, time):
    sql = f"""CREATE STREAM cpu (host STRING KEY, measurement STRING, idle DOUBLE, up BOOLEAN)
        WITH (kafka_topic='cpu', value_format='INFLUX'{more});
        SELECT *, ROWTIME AS t FROM cpu EMIT CHANGES;"""
    text = 'cpu,host=a idle="x" 1\ncpu,host=b,other=c idle=9i,up=t 2000000000\nmem used=1 1\n'
    rows, said = run_file(tmp_path, capfd, "x.lp", text, sql)
    assert rows == [("b", "cpu", 9, True, time)]
    assert "x.lp:1" in said and "x.lp:3" in said
