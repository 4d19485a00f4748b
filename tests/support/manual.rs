//! The manual's pages and their fenced blocks.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Block {
    /// `page:line`.
    pub place: String,
    pub language: String,
    /// From `title=NAME` after the language.
    pub title: Option<String>,
    pub text: String,
}

impl Block {
    /// Whether this is YAML with one of these keys at the top level.
    pub fn has_key(&self, keys: &[&str]) -> bool {
        let mut found = self.text.lines().filter_map(|line| Some(line.split_once(':')?.0));
        self.language == "yaml" && found.any(|key| keys.contains(&key))
    }
}

/// The Markdown files in the repository's root, which is where tests run, and in `docs/` at any depth.
pub fn pages() -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> = entries(Path::new(".")).collect();
    let mut folders = vec![PathBuf::from("docs")];
    while let Some(folder) = folders.pop() {
        for path in entries(&folder) {
            if path.is_dir() { folders.push(path) } else { pages.push(path) }
        }
    }
    pages.retain(|path| path.extension().is_some_and(|end| end == "md"));
    pages.sort();
    pages
}

/// The text of the first block in this language that has `part` in it.
pub fn example(language: &str, part: &str) -> String {
    let mut all = pages().into_iter().flat_map(|page| blocks(&page));
    all.find(|block| block.language == language && block.text.contains(part)).expect(part).text
}

pub fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap();
    let mut lines = text.lines().zip(1..);
    let mut blocks = Vec::new();
    while let Some((line, number)) = lines.next() {
        let Some((indent, info)) = line.split_once("```").filter(|(before, _)| before.trim().is_empty())
        else {
            continue;
        };
        let content = lines.by_ref().map(|(line, _)| line).take_while(|line| line.trim() != "```");
        blocks.push(Block {
            place: format!("{}:{number}", page.display()),
            language: info.split(' ').next().unwrap_or_default().to_owned(),
            title: info.split_once("title=").map(|(_, title)| title.trim().to_owned()),
            text: content.map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))).collect(),
        });
    }
    blocks
}
