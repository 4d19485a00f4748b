//! Whatever a checkpoint holds, it is refused, or the engine carries on from it and serves valid text.
//!
//! The input is a checkpoint file. Its checksum is not tested, or no changed file would get any further.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use promprune::engine::{Checkpoint, Decoder, Engine, Framing, Options, TargetLabels, Time};
use promprune::exposition::parse_line;
use promprune::rules::{self, Plan};

/// Where the format's number is, and where the content starts.
const FORMAT_AT: usize = 21;
const PREAMBLE_BYTES: usize = 29;

/// These three are like those of the job that wrote the files in `tests/fixtures/checkpoints`.
const ADDRESS: &str = "http://broker.invalid:8080/metrics";
const BODY: &str = r#"backlog{topic="a"} 1
backlog{topic="b"} 2
sent_total{topic="a"} 2000
sent_total{topic="b"} 3
# TYPE wait histogram
wait_bucket{p="0",le="+Inf"} 80
wait_sum{p="0"} 2000
wait_count{p="0"} 80
"#;
static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    let text = "rules:
      - {aggregate: [sent_total, backlog], by: [topic], top: {count: 2, of: topic, rank_by: backlog}}
      - {aggregate: 'wait_*', by: []}";
    let mut plan = rules::parse("fuzz", text).unwrap();
    plan.merge_policies.clear();
    Arc::new(plan)
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Some(content) = file.get(PREAMBLE_BYTES..) else { return };
    let mut content = Decoder::new(content);
    // The header, and the number of loops.
    if content.take::<(SystemTime, Option<()>, u64)>().is_err() {
        return;
    }
    while content.take::<(String, Option<String>)>().is_ok() {
        let Ok(checkpoint) = Checkpoint::read(&mut content, file[FORMAT_AT].into(), 1 << 30) else { return };
        let mut now = Time::now();
        let engine = Engine::new(PLAN.clone(), Options::default());
        let Ok(mut engine) = engine.restore(checkpoint, Duration::from_secs(1), now) else { continue };
        for _ in 0..2 {
            now = now + Duration::from_secs(100);
            let round = engine.start_round(now);
            let staged = round.reader(ADDRESS, &TargetLabels::default()).read(BODY.as_bytes(), Framing::Text);
            let mut text = Vec::new();
            engine.commit(round, [staged.unwrap()], now).write_to(&mut text).unwrap();
            text.split(|byte| *byte == b'\n')
                .for_each(|line| drop(parse_line(line).expect("we write valid text")));
        }
        engine.into_checkpoint(now).write_to(&mut Vec::new()).expect("what was restored can be stored");
    }
});
