use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use fastrand::Rng;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};

use super::extent::Extent;
use super::index::StoredChunk;
use super::page::{compress, decompress};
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

/// What the fixture holds. It uses no random numbers, which could change with their crate.
fn small_content() -> Content {
    let times = times(20);
    let hole = Hole {
        names: Names::StartingWith("flood_".to_owned()),
        instance: "broker-0:8080".to_owned(),
        honor_labels: true,
        cause: "too many names".to_owned(),
        times: times[3..5].to_vec(),
    };
    let series = |name, table, set, value: &dyn Fn(usize) -> f64| Series {
        metric: metric(name),
        table,
        set,
        bits: (0..20).map(|round| value(round).to_bits()).collect(),
    };
    let series = vec![
        series("backlog", 0, 0, &|_| 7.0),
        series("backlog", 0, 2, &|round| if (2..9).contains(&round) { 100.0 - round as f64 } else { STALE }),
        series("backlog", 0, 3, &|round| (round * round) as f64),
        series("backlog", 2, 1, &|_| STALE),
        series("bytes_total", 0, 1, &|round| (round * round * 4096) as f64),
        series("odd", 0, 4, &|round| ODD.get(round).copied().unwrap_or(STALE)),
        series("rate", 2, 0, &|round| (round as f64 * 1237.0 - 5000.0) / 1000.0),
        series("up", 1, 0, &|_| 1.0),
    ];
    Content { times, holes: vec![hole], tables: vec![columns(5), columns(1), columns(2)], series }
}

fn list(field: &Field) -> &[Field] {
    match field {
        Field::ListInternal(list) => list.elements(),
        _ => panic!("{field} is not a list"),
    }
}

fn integer(field: &Field) -> i64 {
    match *field {
        Field::Int(number) => number.into(),
        Field::Long(number) | Field::TimestampMillis(number) => number,
        _ => panic!("{field} is not an integer"),
    }
}

fn text(field: &Field) -> String {
    match field {
        Field::Str(text) => text.clone(),
        _ => panic!("{field} is not text"),
    }
}

/// Reads a block as the manual describes it, with the parquet crate's own reader.
fn read_as_parquet(file: Bytes, tables: usize) -> Content {
    let reader = SerializedFileReader::new(file).unwrap();
    let rows: Vec<Row> = reader.get_row_iter(None).unwrap().map(Result::unwrap).collect();
    let mut content = Content { tables: vec![Vec::new(); tables], ..Content::default() };
    for row in &rows {
        let row: BTreeMap<&str, &Field> =
            row.get_column_iter().map(|(name, field)| (&**name, field)).collect();
        let numbers = |column| Vec::from_iter(list(row[column]).iter().map(|number| integer(number) as u32));
        if *row["times"] != Field::Null {
            content.times = list(row["times"]).iter().map(|time| Timestamp(integer(time))).collect();
        } else if *row["label"] != Field::Null {
            content.tables[integer(row["label_table"]) as usize].push(LabelColumn {
                name: text(row["label"]),
                values: list(row["label_values"]).iter().map(text).collect(),
                sets: numbers("label_sets"),
                value_numbers: numbers("value_numbers"),
            });
        } else {
            let metric_type = MetricType::from_word(text(row["type"]).as_bytes());
            let metric = Metric { name: text(row["name"]).into(), metric_type };
            let table = integer(row["label_table"]) as usize;
            for (position, set) in numbers("sets").into_iter().enumerate() {
                let bits = values_in_row(&row, position).map(f64::to_bits).collect();
                content.series.push(Series { metric: metric.clone(), table, set, bits });
            }
        }
    }
    for series in &mut content.series {
        series.bits.resize(content.times.len(), series.bits[series.bits.len() - 1]);
    }
    content
}

fn values_in_row<'a>(row: &BTreeMap<&str, &'a Field>, series: usize) -> impl Iterator<Item = f64> + 'a {
    let column = if *row["floats"] == Field::Null { "integers" } else { "floats" };
    let divisor = integer(row["divisor"]) as f64;
    list(&list(row[column])[series]).iter().map(move |field| match *field {
        Field::Null => STALE,
        Field::Double(value) => value,
        _ => integer(field) as f64 / divisor,
    })
}

fn assert_both_readers_give(content: &Content, file: Bytes) {
    assert!(read(&file, file.len()).unwrap() == *content, "our reader differs");
    let other = Content { holes: content.holes.clone(), ..read_as_parquet(file, content.tables.len()) };
    assert!(other == *content, "the parquet crate's reader differs");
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
fn a_block_of_several_row_groups_comes_back() {
    let rng = &mut Rng::with_seed(1);
    let series =
        |set| Series { metric: metric("m"), table: 0, set, bits: (0..4).map(|_| rng.u64(..)).collect() };
    let series = (0..80_000).map(series).collect();
    let content = Content { times: times(4), holes: Vec::new(), tables: vec![columns(80_000)], series };
    let file = write(&content, 1000);
    assert!(SerializedFileReader::new(file.clone()).unwrap().num_row_groups() > 1);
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

#[test]
fn a_changed_byte_is_harmless_or_damage_and_a_cut_is_damage() {
    let content = small_content();
    let file = write(&content, 2);
    let mut damaged = 0;
    for position in 0..file.len() {
        for flip in [0x01, 0x80] {
            let mut changed = file.to_vec();
            changed[position] ^= flip;
            match read(&Bytes::from(changed), file.len()) {
                Ok(found) => assert_eq!(found, content, "byte {position}"),
                Err(BlockError::Damaged(_)) => damaged += 1,
                Err(BlockError::Io(error)) => panic!("byte {position}: {error}"),
            }
        }
        assert!(matches!(read(&file.slice(..position), position), Err(BlockError::Damaged(_))), "{position}");
    }
    assert!(damaged > 1000);
}

/// Such a file does not come of damage, but whoever can write to the bucket can make one.
#[test]
fn a_wrong_chunk_with_a_right_checksum_causes_no_panic() {
    let file = write(&small_content(), 2);
    let header = Header::read(&file, file.len() as u64).unwrap();
    let mut decoder = ChunkDecoder::default();
    let mut refused = 0;
    for chunk in header.read_index(&file, 0).unwrap() {
        let body = decompress(&file.read_at(chunk.place.clone()).unwrap(), 1 << 20).unwrap();
        for position in 0..body.len() {
            for byte in [0, 1, 2, 4, 0x40, 0x7f, 0xff] {
                let mut changed = body.clone();
                changed[position] = byte;
                let bytes = compress(&changed).unwrap();
                let sets = Vec::from_iter(chunk.sets());
                let stored = StoredChunk::new(chunk.table, &sets, chunk.stored.form, Extent::of(0, &bytes));
                let chunk = Chunk { stored: Arc::new(stored), ..chunk.clone() };
                refused += usize::from(decoder.decode(&chunk, &bytes, 20).is_err());
                (0..decoder.sets().len()).for_each(|series| decoder.read(series, 0, &mut [0.0; 20]));
            }
        }
    }
    assert!(refused > 100);
}

struct FailingFile {
    bytes: Bytes,
    reads_left: AtomicUsize,
}

impl ReadAt for FailingFile {
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        match self.reads_left.fetch_sub(1, Ordering::Relaxed) {
            0 => Err(io::Error::other("too many open files")),
            _ => self.bytes.read_at(range),
        }
    }
}

#[test]
fn a_failed_read_is_not_damage() {
    let bytes = write(&small_content(), 2);
    let with_reads =
        |reads: usize| read(&FailingFile { bytes: bytes.clone(), reads_left: reads.into() }, bytes.len());
    // The header, the two tables that have labels, the index and six chunks.
    for reads in 0..10 {
        assert!(
            matches!(with_reads(reads), Err(BlockError::Io(error)) if error.to_string() == "too many open files")
        );
    }
    assert!(with_reads(10).is_ok());
}

#[test]
fn a_later_version_asks_for_a_later_release() {
    let mut file = write(&small_content(), 2).to_vec();
    let footer = SerializedFileReader::new(Bytes::from(file.clone())).unwrap();
    let keys = footer.metadata().file_metadata().key_value_metadata().unwrap();
    assert_eq!((&*keys[0].key, keys[0].value.as_deref()), ("promprune.format", Some("2")));

    let version = file.windows(8).rposition(|bytes| bytes == b"\x02\0\0\0PRUN").unwrap();
    file[version] = 3;
    let error = Header::read(&Bytes::from(file.clone()), file.len() as u64).unwrap_err();
    assert_eq!(error.to_string(), "it has format 3, which needs a later promprune");
}
