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
    let split = |body: String| {
        let mut bodies = vec![String::new(); 2];
        for line in body.split_inclusive('\n') {
            match topic.find(line) {
                Some(topic) if !topics_are_on_both => {
                    let broker = BuildHasherDefault::<DefaultHasher>::default().hash_one(topic.as_str()) % 2;
                    bodies[broker as usize].push_str(line);
                }
                _ => bodies.iter_mut().for_each(|body| body.push_str(line)),
            }
        }
        bodies
    };
    grown(&text, rounds).into_iter().map(split).collect()
}

/// A body for each round, in which every value is that of the scrape times the round's number.
pub fn grown(scrape: &str, rounds: usize) -> Vec<String> {
    let sample = Regex::new(r"^([^#].*?[}\w]) (\d[\d.eE+-]*)( \d+)?$").unwrap();
    let mut bodies = vec![String::new(); rounds];
    for line in scrape.lines() {
        let parts = sample.captures(line);
        for (round, body) in bodies.iter_mut().enumerate() {
            *body += &match &parts {
                Some(parts) => {
                    format!("{} {}\n", &parts[1], parts[2].parse::<f64>().unwrap() * (round + 1) as f64)
                }
                None => format!("{line}\n"),
            };
        }
    }
    bodies
}

/// What Strimzi's scrape config gives the broker with this number.
pub fn strimzi_labels(number: usize) -> Vec<(&'static str, String)> {
    let fixed = [
        ("namespace", "kafka"),
        ("strimzi_io_cluster", "c"),
        ("strimzi_io_name", "c-kafka"),
        ("container", "kafka"),
    ];
    let pod = ("kubernetes_pod_name", format!("c-kafka-{number}"));
    fixed.into_iter().map(|(name, value)| (name, value.to_owned())).chain([pod]).collect()
}
