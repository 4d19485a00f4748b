mod damage;
mod other_reader;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;
use parquet::file::reader::{FileReader, SerializedFileReader};

use self::other_reader::read_as_parquet;
use super::{BlockError, BlockWriter, Chunk, ChunkDecoder, EncodedTable, Header, ReadAt};
use crate::engine::Names;
use crate::history::holes::Hole;
use crate::history::labels::{LabelColumn, LabelTable};
use crate::history::series::Metric;
use crate::history::time::Timestamp;
use crate::model::MetricType;
use crate::promql::STALE;

#[derive(Clone, Debug, PartialEq)]
struct Series {
    metric: Metric,
    table: usize,
    set: u32,
    bits: Vec<u64>,
}

/// All that a block holds.
#[derive(Debug, Default, PartialEq)]
struct Content {
    times: Vec<Timestamp>,
    holes: Vec<Hole>,
    tables: Vec<Vec<LabelColumn>>,
    series: Vec<Series>,
}

fn metric(name: &str) -> Metric {
    let types = [MetricType::Counter, MetricType::Gauge, MetricType::Histogram, MetricType::Untyped];
    Metric { name: name.into(), metric_type: types[name.len() % types.len()] }
}

fn times(rounds: usize) -> Vec<Timestamp> {
    (0..rounds as i64).map(|round| Timestamp(1_767_225_600_000 + round * 15_000 + round * 2 % 3)).collect()
}

/// With one set, it is the table of the empty set. Texts share their start up to the middle of a character.
fn columns(sets: u32) -> Vec<LabelColumn> {
    if sets == 1 {
        return Vec::new();
    }
    let topic = LabelColumn {
        name: "topic".to_owned(),
        values: (0..sets).map(|set| format!("a/{:06}{}", set / 2, ['è', 'é'][set as usize % 2])).collect(),
        sets: (0..sets).collect(),
        value_numbers: (0..sets).collect(),
    };
    let zone = LabelColumn {
        name: "zone".to_owned(),
        values: vec!["\"\n".to_owned()],
        sets: (0..sets).step_by(3).collect(),
        value_numbers: vec![0; sets.div_ceil(3) as usize],
    };
    vec![topic, zone]
}

fn encoded(columns: &[LabelColumn]) -> Arc<EncodedTable> {
    let sets = columns.first().map_or(1, |column| column.sets.len());
    Arc::new(EncodedTable::new(&LabelTable::from_columns(sets, columns.to_vec()).unwrap()).unwrap())
}

fn write(content: &Content, series_in_call: usize) -> Bytes {
    let mut writer = BlockWriter::new(Vec::new(), &content.times, &content.holes).unwrap();
    content.tables.iter().for_each(|table| writer.add_table(encoded(table)).unwrap());
    let groups = content.series.chunk_by(|a, b| a.metric == b.metric && a.table == b.table);
    for call in groups.flat_map(|group| group.chunks(series_in_call)) {
        let sets = Vec::from_iter(call.iter().map(|series| series.set));
        let values =
            Vec::from_iter(call.iter().flat_map(|series| &series.bits).map(|&bits| f64::from_bits(bits)));
        writer.add_series(&call[0].metric, call[0].table, &sets, &values).unwrap();
    }
    writer.finish().unwrap().into()
}

fn chunks(header: &Header, file: &dyn ReadAt, pieces: Range<usize>) -> Result<Vec<Chunk>, BlockError> {
    Ok(pieces.map(|piece| header.read_index(file, piece)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn read(file: &dyn ReadAt, length: usize) -> Result<Content, BlockError> {
    let header = Header::read(file, length as u64)?;
    let mut content =
        Content { times: header.times.clone(), holes: header.holes.clone(), ..Content::default() };
    for (number, entry) in header.tables.iter().enumerate() {
        let table = header.read_table(file, number)?.decode()?;
        assert_eq!(table.len(), entry.sets as usize);
        content.tables.push(table.columns().collect());
    }
    let mut decoder = ChunkDecoder::default();
    let mut values = vec![0.0; header.times.len()];
    for chunk in chunks(&header, file, header.index_pieces("", false))? {
        decoder.decode(&chunk, &file.read_at(chunk.place.clone())?, values.len())?;
        let sets = decoder.sets();
        assert_eq!((sets[0], sets[sets.len() - 1]), (chunk.first_set, chunk.last_set));
        for (position, &set) in sets.iter().enumerate() {
            let (early, late) = values.split_at_mut(position % header.times.len());
            decoder.read(position, 0, early);
            decoder.read(position, early.len(), late);
            let bits = values.iter().map(|value| value.to_bits()).collect();
            content.series.push(Series {
                metric: chunk.metric.clone(),
                table: chunk.table as usize,
                set,
                bits,
            });
        }
    }
    Ok(content)
}

const ODD: [f64; 12] = [
    f64::NAN,
    f64::from_bits(0xfff8_0000_dead_beef),
    f64::INFINITY,
    f64::NEG_INFINITY,
    -0.0,
    f64::MAX,
    5e-324,
    0.1 + 0.2,
    1e-9,
    2_251_799_813_685_248.0,
    -2_251_799_813_685_249.0,
    9_223_372_036_854_775_807.0,
];

fn random_values(rng: &mut Rng, kind: u32, rounds: usize) -> Vec<u64> {
    let change = [0.0, 0.05, 1.0][rng.usize(..3)];
    let flap = [0.0, 0.0, 0.02, 0.5][rng.usize(..4)];
    let mut is_absent = rng.u32(..8) == 0;
    let mut value = 0.0;
    let size = 1 << rng.u32(..40);
    let next = |round| {
        if round == 0 || rng.f64() < change {
            value = match kind {
                0 => value + rng.i64(0..=size) as f64,
                1 => rng.i64(-size..=size) as f64 / 1000.0,
                2 => [2_251_799_813_685_247.0, -2_251_799_813_685_247.0][rng.usize(..2)],
                3 => f64::from_bits(rng.u64(..)),
                4 if rng.u32(..200) > 0 => rng.i64(..10).max(0) as f64,
                5 => rng.i64(0..100) as f64 * size as f64,
                _ => ODD[rng.usize(..ODD.len())],
            };
        }
        is_absent ^= rng.f64() < flap;
        if is_absent { STALE } else { value }.to_bits()
    };
    (0..rounds).map(next).collect()
}

fn random_content(rng: &mut Rng, rounds: usize, values_of_name: usize) -> Content {
    let most_sets = (values_of_name / rounds).max(3) as u32;
    let table_sets = [rng.u32(2..=most_sets), 1, most_sets];
    let mut content =
        Content { times: times(rounds), tables: table_sets.map(columns).into(), ..Content::default() };
    for kind in 0..7 {
        let metric = metric(&"m".repeat(kind as usize + 1));
        for (table, sets) in table_sets.into_iter().enumerate() {
            let share = [0.0, 0.3, 1.0, 1.0][rng.usize(..4)];
            for set in 0..sets {
                if rng.f64() < share {
                    let bits = random_values(rng, kind, rounds);
                    content.series.push(Series { metric: metric.clone(), table, set, bits });
                }
            }
        }
    }
    content
}

/// What the fixture holds: every form of a chunk. It uses no random numbers, which could change with their crate.
fn small_content() -> Content {
    let times = times(20);
    let hole = Hole {
        names: Names::StartingWith("flood_".to_owned()),
        instance: "broker-0:8080".to_owned(),
        honor_labels: true,
        cause: "too many names".to_owned(),
        times: times[3..5].to_vec(),
    };
    let one = |name, table, set, value: &dyn Fn(usize) -> f64| Series {
        metric: metric(name),
        table,
        set,
        bits: (0..20).map(|round| value(round).to_bits()).collect(),
    };
    let mut series = vec![
        one("backlog", 0, 0, &|_| 7.0),
        one("backlog", 0, 2, &|round| if (2..9).contains(&round) { 100.0 - round as f64 } else { STALE }),
        one("backlog", 0, 3, &|round| (round * round) as f64),
        one("backlog", 2, 1, &|_| STALE),
        one("bytes_total", 0, 1, &|round| (round * round * 4096) as f64),
        one("odd", 0, 4, &|round| ODD.get(round).copied().unwrap_or(STALE)),
        one("rate", 2, 0, &|round| (round as f64 * 1237.0 - 5000.0) / 1000.0),
        one("up", 1, 0, &|_| 1.0),
    ];
    for name in ["written", "written_total"] {
        let value = |set, round| (round * (set as usize + 1) + round % 2) as f64;
        series.extend((0..13).map(|set| one(name, 2, set, &|round| value(set, round))));
    }
    Content { times, holes: vec![hole], tables: vec![columns(5), columns(1), columns(13)], series }
}

fn assert_both_readers_give(content: &Content, file: Bytes) {
    assert!(read(&file, file.len()).unwrap() == *content, "our reader differs");
    let other = Content { holes: content.holes.clone(), ..read_as_parquet(file, content.tables.len()) };
    assert!(other == *content, "the parquet crate's reader differs");
}

/// Add a file for a new version, and change none.
#[test]
fn the_fixture_reads_whole() {
    let content = small_content();
    if let Some(path) = std::env::var_os("NEW_BLOCK_FIXTURE") {
        std::fs::write(path, write(&content, 2)).unwrap();
    }
    let file = std::fs::read("tests/fixtures/history/v2-every-form.parquet").unwrap();
    assert_both_readers_give(&content, file.into());
}

#[test]
fn any_series_come_back_to_the_bit() {
    for (seed, rounds) in
        [1, 1, 2, 3, 16, 16, 17, 127, 128, 129, 256, 300, 2048, 16_384].into_iter().enumerate()
    {
        let rng = &mut Rng::with_seed(seed as u64);
        let content = random_content(rng, rounds, if seed % 2 == 0 { 10_000 } else { 1000 });
        assert_both_readers_give(&content, write(&content, [1, 7, usize::MAX][seed % 3]));
    }
}

#[test]
fn each_odd_value_comes_back_among_plain_ones() {
    for odd in ODD {
        let bits = [1.0, odd, 2.5].map(f64::to_bits).into();
        let series = vec![Series { metric: metric("m"), table: 0, set: 0, bits }];
        let content = Content { times: times(3), holes: Vec::new(), tables: vec![columns(1)], series };
        assert_both_readers_give(&content, write(&content, 1));
    }
}

#[test]
fn a_block_may_have_no_series_and_no_tables() {
    let content =
        Content { times: vec![Timestamp(i64::MIN), Timestamp(0), Timestamp(i64::MAX)], ..Content::default() };
    assert_both_readers_give(&content, write(&content, 1));
}

#[test]
fn names_with_the_same_digits_share_pages_across_row_groups() {
    let rng = &mut Rng::with_seed(1);
    let integers = Vec::from_iter((0..8000).map(|_| [0; 64].map(|_| rng.i64(0..1 << 40) as f64)));
    let of_name = |name, divisor: f64| {
        (0..).zip(&integers).map(move |(set, integers)| {
            let bits = integers.iter().map(|integer| (integer / divisor).to_bits()).collect();
            Series { metric: metric(name), table: 0, set, bits }
        })
    };
    let series = of_name("milliseconds", 1.0).collect();
    let mut content = Content { times: times(64), holes: Vec::new(), tables: vec![columns(8000)], series };
    let alone = write(&content, 1000);
    assert!(SerializedFileReader::new(alone.clone()).unwrap().num_row_groups() > 1);

    content.series.extend(of_name("seconds", 1000.0));
    let file = write(&content, 1000);
    assert!(file.len() < alone.len() + alone.len() / 100);
    assert_both_readers_give(&content, file);
}

#[test]
fn the_index_finds_any_name_in_few_pieces() {
    let short = (0..4000).map(|number| format!("a_{number:04}"));
    let huge = (0..30).map(|number| format!("b{}{number:02}", "é".repeat(20_000)));
    let names: Vec<String> = short.chain(huge).chain(["c".to_owned()]).collect();
    let series = names.iter().map(|name| Series { metric: metric(name), table: 0, set: 0, bits: vec![0] });
    let content =
        Content { times: times(1), holes: Vec::new(), tables: vec![columns(1)], series: series.collect() };
    let file = write(&content, 1);
    assert_both_readers_give(&content, file.clone());

    let header = Header::read(&file, file.len() as u64).unwrap();
    assert!(header.memory_bytes() < 4096);
    let found = |prefix: &str, is_whole_name| {
        let chunks = chunks(&header, &file, header.index_pieces(prefix, is_whole_name)).unwrap();
        chunks.iter().filter(|chunk| chunk.metric.name.starts_with(prefix)).count()
    };
    for position in [0, 999, 1000, 3999, 4000, 4015, 4029, 4030] {
        assert_eq!(found(&names[position], true), 1, "name {position}");
    }
    assert_eq!(
        ["", "a", "a_1", "a_09", "bé", "d"].map(|prefix| found(prefix, false)),
        [4031, 4000, 1000, 100, 30, 0]
    );
    assert_eq!(header.index_pieces("a_1000", true), 1..2);
    assert_eq!(header.index_pieces("a_2", false), 2..3);
    assert!(header.index_pieces("a", true).is_empty() && header.index_pieces("d", false).is_empty());
}

#[test]
fn a_flood_of_names_takes_the_writer_little_memory() {
    let mut writer = BlockWriter::new(io::sink(), &times(1), &[]).unwrap();
    writer.add_table(encoded(&[])).unwrap();
    for number in 0..50_000 {
        writer.add_series(&metric(&format!("flood_{number:06}")), 0, &[0], &[number.into()]).unwrap();
        assert!(writer.memory_bytes() < (4 << 20) + 30 * number as usize);
    }
}

#[test]
fn a_tiny_block_is_one_page_of_a_disk() {
    let series = vec![Series { metric: metric("up"), table: 0, set: 0, bits: vec![0] }];
    let content = Content { times: times(1), holes: Vec::new(), tables: vec![columns(2)], series };
    assert!(write(&content, 1).len() < 4096);
}

#[test]
fn a_counter_of_bytes_takes_no_more_than_that_of_its_messages() {
    let bytes_with = |message_size: f64| {
        let rng = &mut Rng::with_seed(1);
        let mut messages = 0.0;
        let next = |_| {
            messages += f64::from(rng.u8(..16));
            (messages * message_size).to_bits()
        };
        let series =
            vec![Series { metric: metric("m"), table: 0, set: 0, bits: (0..8000).map(next).collect() }];
        write(&Content { times: times(8000), holes: Vec::new(), tables: vec![columns(1)], series }, 1).len()
    };
    // Each difference has four bits.
    assert!(bytes_with(1.0) < bytes_with(0.0) + 4200);
    assert!(bytes_with(1237.0) < bytes_with(1.0) + 100);
}

#[test]
fn a_tables_id_follows_its_content() {
    let mut other = columns(5);
    other[1].sets = vec![0, 2];
    assert_eq!(encoded(&columns(5)).id(), encoded(&columns(5)).id());
    assert_ne!(encoded(&columns(5)).id(), encoded(&other).id());
}

#[test]
fn series_out_of_order_are_refused() {
    let mut writer = BlockWriter::new(io::sink(), &times(1), &[]).unwrap();
    writer.add_table(encoded(&columns(5))).unwrap();
    writer.add_series(&metric("b"), 0, &[2], &[1.0]).unwrap();
    let mut refusal = |name, table, sets: &[u32]| {
        writer.add_series(&metric(name), table, sets, &[1.0; 2]).unwrap_err().to_string()
    };
    for (name, sets) in [("a", [3, 4]), ("b", [2, 3]), ("c", [1, 1])] {
        assert_eq!(refusal(name, 0, &sets), "the series of a block must ascend");
    }
    assert_eq!(refusal("c", 0, &[4, 5]), "a series has a label set that its table lacks");
    assert_eq!(refusal("c", 1, &[0, 1]), "a series has no label table");
    assert_eq!(refusal("c", 0, &[0]), "a series must have a value for each round");
}
