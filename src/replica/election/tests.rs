//! Holds the election to its promise over many seeded schedules. `PROMPRUNE_SCHEDULES` runs more of them.

use super::simulation::{Cluster, Incident, Sample, Time, Weather};

const CALM: Weather = Weather { lost: 0.0, repeated: 0.0, late: 0.0, drift: 0.1, broker_restarts: Time::MAX };
const STORM: Weather = Weather { lost: 0.05, repeated: 0.1, late: 0.05, drift: 0.1, broker_restarts: 7_000 };

fn schedules() -> u64 {
    std::env::var("PROMPRUNE_SCHEDULES").map_or(10_000, |count| count.parse().unwrap())
}

fn two_replicas(seed: u64, weather: Weather) -> Cluster {
    let mut cluster = Cluster::new(seed, weather);
    cluster.cause(Incident::Start);
    cluster.cause(Incident::Start);
    cluster.run_for(4_000);
    cluster
}

/// Six incidents, most of them aimed at the holder, at intervals from none to longer than the lease.
fn stormy_schedule(seed: u64, weather: Weather) -> Cluster {
    let mut cluster = two_replicas(seed, weather);
    for _ in 0..6 {
        let running = cluster.running();
        let holder = cluster.holder();
        let random = &mut cluster.random;
        let hits_holder = holder.is_some() && random.u8(0..3) > 0;
        let anyone = random.choice(&running).copied();
        let victim = if hits_holder { holder } else { anyone }.unwrap_or(0);
        let time = random.u64(100..30_000);
        let incident = match random.u8(0..12) {
            0..=4 => Incident::Terminate(victim),
            5 => Incident::Kill(victim),
            6 | 7 => Incident::Freeze(victim, time),
            8 | 9 => Incident::CutOffFromApi(victim, time),
            10 => Incident::ApiOutage(time),
            _ => Incident::DeleteLease,
        };
        let longest_pause = random.choice([300, 3_000, 25_000]).unwrap();
        let pause = random.u64(1..longest_pause);
        if running.len() < 3 {
            cluster.cause(Incident::Start);
        }
        cluster.cause(incident);
        cluster.run_for(pause);
    }
    cluster
}

/// Two samples between which `rate()` would see more than the broker counted. Any scraper may have stored
/// any sample, so each is compared with all that were asked for after it was answered.
fn spike(samples: &[Sample]) -> Option<(Sample, Sample)> {
    for (index, &earlier) in samples.iter().enumerate() {
        for &later in samples[index..].iter().filter(|later| earlier.answered <= later.asked) {
            let increase = later.total.checked_sub(earlier.total).unwrap_or(later.total);
            if increase > later.fetched - earlier.fetched {
                return Some((earlier, later));
            }
        }
    }
    None
}

#[test]
fn no_schedule_makes_a_rate_exceed_the_truth_or_uses_a_checkpoint_twice() {
    let mut samples = 0;
    let mut hand_overs = 0;
    for seed in 0..schedules() {
        let cluster = stormy_schedule(seed, STORM);
        assert!(spike(&cluster.samples).is_none(), "seed {seed}: {:?}", spike(&cluster.samples));
        for (index, key) in cluster.restored_from.iter().enumerate() {
            assert!(!cluster.restored_from[..index].contains(key), "seed {seed}");
        }
        samples += cluster.samples.len() as u64;
        hand_overs += cluster.restored_from.len() as u64;
    }
    println!("{} schedules, {samples} samples, {hand_overs} hand-overs", schedules());
    assert!(samples > 5 * schedules() && hand_overs > schedules() / 4, "the schedules test too little");
}

#[test]
fn the_simulation_finds_the_spikes_that_wild_clocks_allow() {
    let wild = Weather { drift: 0.9, ..STORM };
    assert!((0..10_000).any(|seed| spike(&stormy_schedule(seed, wild).samples).is_some()));
}

#[test]
fn counters_come_back_after_any_storm() {
    for seed in 0..schedules() / 20 {
        let mut cluster = stormy_schedule(seed, STORM);
        cluster.weather = Weather { broker_restarts: STORM.broker_restarts, ..CALM };
        cluster.cause(Incident::Start);
        cluster.run_for(75_000);
        let before = cluster.samples.len();
        let since = cluster.now;
        cluster.run_for(5_000);
        assert!(
            cluster.samples.len() > before && cluster.answers_without_counters(since) == 0,
            "seed {seed}"
        );
        assert!(spike(&cluster.samples).is_none(), "seed {seed}: {:?}", spike(&cluster.samples));
    }
}

/// With no restart of the broker, a set of totals that lost nothing is the time since its first fetch.
fn is_one_line(samples: &[Sample]) -> bool {
    samples.windows(2).all(|pair| pair[0].fetched - pair[0].total == pair[1].fetched - pair[1].total)
}

#[test]
fn rolling_restarts_lose_no_increase_and_no_answer_lacks_counters() {
    for seed in 0..schedules() / 20 {
        let mut cluster = two_replicas(seed, Weather { repeated: 0.2, ..CALM });
        let since = cluster.now;
        for oldest in 0..6 {
            cluster.cause(Incident::Start);
            let pause = cluster.random.u64(500..3_000);
            cluster.run_for(pause);
            cluster.cause(Incident::Terminate(oldest));
            cluster.run_for(4_000);
        }
        assert!(!cluster.restored_from.is_empty() && is_one_line(&cluster.samples), "seed {seed}");
        assert_eq!(cluster.answers_without_counters(since), 0, "seed {seed}");
    }
}

#[test]
fn an_outage_of_the_api_server_hides_the_counters_and_then_they_continue() {
    for seed in 0..schedules() / 100 {
        let mut cluster = two_replicas(seed, CALM);
        cluster.cause(Incident::ApiOutage(120_000));
        cluster.run_for(15_000);
        let samples = cluster.samples.len();
        let since = cluster.now;
        cluster.run_for(105_000);
        assert!(cluster.samples.len() == samples && cluster.answers_without_counters(since) > 50);
        cluster.run_for(15_000);
        assert!(cluster.samples.len() > samples && is_one_line(&cluster.samples), "seed {seed}");
    }
}
