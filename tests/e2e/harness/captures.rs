//! Rounds of two brokers, made from the capture of one real broker.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;

use regex::Regex;

/// The two bodies of each round. Each topic is on one broker or on both, and every value grows.
pub fn captured(fixture: &str, topics_are_on_both: bool, rounds: usize) -> Vec<Vec<String>> {
    let mut text = String::new();
    let file = std::fs::File::open(format!("tests/fixtures/{fixture}.prom.gz")).unwrap();
    flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    let topic = Regex::new(r#"topic="[^"]*"(,partition="[^"]*")?"#).unwrap();
    let sample = Regex::new(r"^([^#].*?[}\w]) (\d[\d.eE+-]*)( \d+)?$").unwrap();

    let mut bodies = vec![vec![String::new(); 2]; rounds];
    for line in text.lines() {
        let brokers = match topic.find(line) {
            Some(topic) if !topics_are_on_both => {
                let broker = BuildHasherDefault::<DefaultHasher>::default().hash_one(topic.as_str()) % 2;
                vec![broker as usize]
            }
            _ => vec![0, 1],
        };
        let parts = sample.captures(line);
        for (round, bodies) in bodies.iter_mut().enumerate() {
            let grown = match &parts {
                Some(parts) => {
                    format!("{} {}\n", &parts[1], parts[2].parse::<f64>().unwrap() * (round + 1) as f64)
                }
                None => format!("{line}\n"),
            };
            brokers.iter().for_each(|&broker| bodies[broker].push_str(&grown));
        }
    }
    bodies
}
