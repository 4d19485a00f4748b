//! Reads a block as the manual describes it, with the parquet crate's own reader.

use std::collections::BTreeMap;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use super::{Content, Series};
use crate::history::labels::LabelColumn;
use crate::history::series::Metric;
use crate::history::time::Timestamp;
use crate::model::MetricType;
use crate::promql::STALE;

type Row = BTreeMap<String, Field>;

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

pub fn read_as_parquet(file: Bytes, tables: usize) -> Content {
    let reader = SerializedFileReader::new(file).unwrap();
    let rows = reader.get_row_iter(None).unwrap();
    let rows: Vec<Row> = rows.map(|row| row.unwrap().into_columns().into_iter().collect()).collect();
    let mut content = Content { tables: vec![Vec::new(); tables], ..Content::default() };
    for row in &rows {
        let numbers =
            |column: &str| Vec::from_iter(list(&row[column]).iter().map(|number| integer(number) as u32));
        if row["times"] != Field::Null {
            content.times = list(&row["times"]).iter().map(|time| Timestamp(integer(time))).collect();
        } else if row["label"] != Field::Null {
            content.tables[integer(&row["label_table"]) as usize].push(LabelColumn {
                name: text(&row["label"]),
                values: list(&row["label_values"]).iter().map(text).collect(),
                sets: numbers("label_sets"),
                value_numbers: numbers("value_numbers"),
            });
        } else {
            let metric_type = MetricType::from_word(text(&row["type"]).as_bytes());
            let metric = Metric { name: text(&row["name"]).into(), metric_type };
            let table = integer(&row["label_table"]) as usize;
            for (position, set) in numbers("sets").into_iter().enumerate() {
                let bits = values(row, &rows, position).into_iter().map(f64::to_bits).collect();
                content.series.push(Series { metric: metric.clone(), table, set, bits });
            }
        }
    }
    for series in &mut content.series {
        series.bits.resize(content.times.len(), series.bits[series.bits.len() - 1]);
    }
    content
}

fn float(field: &Field) -> Option<f64> {
    match *field {
        Field::Null => None,
        Field::Double(value) => Some(value),
        _ => panic!("{field} is not a float"),
    }
}

fn values(chunk: &Row, rows: &[Row], series: usize) -> Vec<f64> {
    let stored = &rows[integer(&chunk["values_row"]) as usize];
    if stored["floats"] != Field::Null {
        let floats = list(&list(&stored["floats"])[series]);
        return floats.iter().map(|field| float(field).unwrap_or(STALE)).collect();
    }
    let number = |field: &Field| Some(float(field)? as i64 - (1 << 52));
    let lists = list(&stored["differences"]);
    let steps = lists.get(list(&chunk["sets"]).len());
    let step = steps.map_or(1, |steps| number(&list(steps)[series]).unwrap());
    let mut sum = 0;
    let value = |field| {
        let Some(number) = number(field) else { return STALE };
        sum += if number % 2 == 0 { number / 2 } else { -(number + 1) / 2 };
        (sum * step) as f64 / integer(&chunk["divisor"]) as f64
    };
    list(&lists[series]).iter().map(value).collect()
}
