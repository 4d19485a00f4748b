//! Prints lines the way a broker does, into a buffer that is handed on in large pieces.

use std::io::{self, Write};

const PIECE: usize = 128 * 1024;

/// The type of a value in the broker, which decides how it is printed.
#[derive(Clone, Copy, Debug)]
pub(super) enum JavaType {
    /// `12`
    Long,
    /// `12.0`, `12.340`: cut after three decimals.
    Double,
}

pub(super) fn thousandths(value: f64) -> u64 {
    (value * 1000.0) as u64
}

pub(super) struct Text<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
    /// What follows each value: a newline, after a timestamp in old releases.
    line_end: String,
    samples: u64,
}

impl<'a> Text<'a> {
    pub fn new(out: &'a mut dyn Write) -> Text<'a> {
        Text { out, buffer: Vec::with_capacity(PIECE + 1024), line_end: "\n".into(), samples: 0 }
    }

    pub fn set_timestamp(&mut self, milliseconds: Option<u128>) {
        self.line_end = milliseconds.map_or("\n".into(), |time| format!(" {time}\n"));
    }

    pub fn push(&mut self, text: &str) {
        self.buffer.extend_from_slice(text.as_bytes());
    }

    pub fn push_all(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.push(part));
    }

    pub fn declare(&mut self, name: &str, metric_type: &str) {
        self.push_all(&["# TYPE ", name, " ", metric_type, "\n"]);
    }

    /// A whole line. `labels` are joined as they are.
    pub fn sample(&mut self, name: &str, labels: &[&str], java_type: JavaType, value: f64) -> io::Result<()> {
        self.push_all(&[name, "{"]);
        self.push_all(labels);
        self.end_sample(java_type, value)
    }

    /// Closes the labels and adds the value.
    pub fn end_sample(&mut self, java_type: JavaType, value: f64) -> io::Result<()> {
        self.push("} ");
        let mut digits = itoa::Buffer::new();
        match java_type {
            JavaType::Long => self.push(digits.format(value as i64)),
            JavaType::Double if value.is_nan() => self.push("NaN"),
            JavaType::Double => {
                let fixed = thousandths(value);
                self.push_all(&[digits.format(fixed / 1000), "."]);
                let decimals = &digits.format(1000 + fixed % 1000)[1..];
                self.push(if decimals == "000" { "0" } else { decimals });
            }
        }
        self.buffer.extend_from_slice(self.line_end.as_bytes());
        self.samples += 1;
        if self.buffer.len() >= PIECE {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Returns the number of samples written.
    pub fn finish(self) -> io::Result<u64> {
        self.out.write_all(&self.buffer)?;
        Ok(self.samples)
    }
}
