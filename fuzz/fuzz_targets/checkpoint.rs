//! Whatever a checkpoint holds, it is refused, or the engine carries on from it and serves valid text.
//!
//! The input is a checkpoint file. Its checksum is not tested, or no changed file would get any further.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use promprune::engine::{Engine, Framing, Options, TargetLabels, Time};
use promprune::exposition::parse_line;
use promprune::replica::SavedLoop;
use promprune::rules::{self, Plan};

/// The first line, the version and the checksum.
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
    let content = file.get(PREAMBLE_BYTES..).unwrap_or_default();
    let Ok((_, loops)) = postcard::from_bytes::<((SystemTime, Option<()>), Vec<SavedLoop>)>(content) else {
        return;
    };
    for saved in loops {
        let (mut engine, mut now) = (Engine::new(PLAN.clone(), Options::default()), Time::now());
        if engine.restore(saved.state, Duration::from_secs(1), now).is_err() {
            continue;
        }
        for _ in 0..2 {
            now = now + Duration::from_secs(100);
            let round = engine.start_round(now);
            let staged = round.reader(ADDRESS, &TargetLabels::default()).read(BODY.as_bytes(), Framing::Text);
            let mut text = Vec::new();
            engine.commit(round, [staged.unwrap()], now).write_to(&mut text).unwrap();
            text.split(|byte| *byte == b'\n')
                .for_each(|line| drop(parse_line(line).expect("we write valid text")));
        }
        postcard::to_stdvec(&engine.checkpoint(now)).expect("what was restored can be stored");
    }
});
