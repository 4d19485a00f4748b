//! Finds series in the text of a scrape.

use memchr::memmem::Finder;

use crate::author::grouped;
use crate::text::printable;

const SHOWN_LINES: usize = 100;
const SHOWN_BYTES: usize = 1000;

/// The first lines that a search found.
pub struct Found {
    pub lines: Vec<String>,
    pub caption: String,
}

/// The sample lines of `text` that hold every one of the `words`.
pub fn search(text: &[u8], words: &str) -> Found {
    let finders: Vec<Finder> = words.split_whitespace().map(Finder::new).collect();
    let mut start = 0;
    let lines = memchr::memchr_iter(b'\n', text).chain([text.len()]).map(|end| {
        let line = text[start..end].trim_ascii();
        start = end + 1;
        line
    });
    let samples = lines.filter(|line| line.first().is_some_and(|&first| first != b'#'));
    let mut found = samples.filter(|line| finders.iter().all(|finder| finder.find(line).is_some()));
    let lines: Vec<String> = found.by_ref().take(SHOWN_LINES).map(show).collect();
    let caption = match found.count() {
        0 => format!("{} series", lines.len()),
        more => format!("the first {SHOWN_LINES} of {} series", grouped((SHOWN_LINES + more) as u64)),
    };
    Found { lines, caption }
}

fn show(line: &[u8]) -> String {
    let dots = if line.len() > SHOWN_BYTES { "…" } else { "" };
    format!("{}{dots}", printable(&String::from_utf8_lossy(&line[..line.len().min(SHOWN_BYTES)])))
}

#[cfg(test)]
mod tests {
    use super::search;

    #[test]
    fn every_word_must_be_in_a_sample_line() {
        let text = b"# TYPE rate gauge\r\nrate{t=\"a\"} 1\r\n\r\nrate{t=\"b\"} 2\r\nsize{t=\"b\"} 3";
        assert_eq!(search(text, " \"b\"  rate ").lines, ["rate{t=\"b\"} 2"]);
        assert_eq!(search(text, "").caption, "3 series");
        assert_eq!(search("a 1\n".repeat(1001).as_bytes(), "a").caption, "the first 100 of 1,001 series");
    }
}
