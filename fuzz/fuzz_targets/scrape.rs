//! Any bytes are refused, or served as text that reads back unchanged. How they are chunked makes no difference.
//!
//! The first byte picks the chunk size, the framing and the rules.

#![no_main]

use std::collections::HashSet;
use std::io::BufReader;
use std::sync::{Arc, LazyLock};

use promprune::engine::{Counters, Engine, Framing, Options, TargetLabels, Time};
use promprune::exposition::{Line, NameEscaping, parse_line};
use promprune::rules::{self, Plan};

static PLANS: LazyLock<[Arc<Plan>; 2]> = LazyLock::new(|| {
    let merging = "rules:
      - drop: d*
      - {relabel: r*, relabel_configs: [{action: labeldrop, regex: a}]}
      - {aggregate: '{b!=\"\"}', by: [a], as: g_*, continue: true}
      - {aggregate: '{a!=\"\"}', without: [b], top: {count: 1, of: a, rank_by: m}}";
    ["", merging].map(|text| {
        let mut plan = rules::parse("fuzz", text).unwrap();
        plan.merge_policies.clear();
        Arc::new(plan)
    })
});

/// The output of a second scrape, which meets warm caches, and the number of invalid lines.
fn serve(plan: &Arc<Plan>, body: &[u8], chunk: usize, framing: Framing) -> Option<(Vec<u8>, u64)> {
    let mut engine =
        Engine::new(plan.clone(), Options { counters: Counters::PlainSums, ..Options::default() });
    let [first, second] = [(); 2].map(|()| {
        let round = engine.start_round(Time::now());
        let reader = round.reader("", &TargetLabels::default());
        let staged = reader.read(BufReader::with_capacity(chunk, body), framing).ok()?;
        let (invalid_lines, mut output) = (staged.report().invalid_lines, Vec::new());
        let snapshot = engine.commit(round, [staged], Time::now());
        snapshot.write_to(&mut output).unwrap();
        // Escaping names makes no two series one.
        let mut escaped = Vec::new();
        snapshot.write_with(&[], NameEscaping::Underscores, &mut escaped).unwrap();
        assert_eq!(samples(&escaped).len() as u64, snapshot.report().series_out);
        Some((output, invalid_lines))
    });
    assert_eq!(first, second);
    second
}

/// Every sample of a body that we wrote.
fn samples(body: &[u8]) -> HashSet<(String, String)> {
    let (mut series, mut samples) = (HashSet::new(), HashSet::new());
    for line in body.split(|byte| *byte == b'\n') {
        if let Line::Sample(sample) = parse_line(line).expect("we write valid text") {
            let text = format!("{}{}", sample.name, sample.labels);
            assert!(series.insert(text.clone()), "{text} is served twice");
            samples.insert((text, sample.value.to_string()));
        }
    }
    samples
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, body)) = input.split_first() else { return };
    let plan = &PLANS[usize::from(choice & 1)];
    let framing = if choice & 6 == 6 { Framing::OpenMetrics } else { Framing::Text };
    let whole = serve(plan, body, body.len() + 1, framing);
    assert_eq!(whole, serve(plan, body, usize::from(choice >> 3) + 1, framing));
    if let Some((output, invalid)) = whole {
        if plan.rules.is_empty() {
            // The fast path refuses what the general parser refuses.
            let lines = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).split(|byte| *byte == b'\n');
            assert_eq!(invalid, lines.filter(|line| parse_line(line).is_err()).count() as u64);
        }
        let (again, invalid) =
            serve(&PLANS[0], &output, 4096, Framing::Text).expect("we can read what we write");
        assert_eq!((samples(&again), invalid), (samples(&output), 0));
    }
});
