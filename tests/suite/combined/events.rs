//! What can happen to an exporter. Each event ends with a scrape, which is judged. A fault may outlast its event,
//! and so meets the later ones.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use promprune::history::{Query, TimeRange, remote_read};

use super::cluster::{BROKERS, Cluster, Flood};
use super::recorded::Recorded;
use super::rig::{Rig, Rules};
use super::served::Served;
use crate::support::clock::Disk;
use crate::support::eventually;
use crate::support::http::{self, Page};

type Event = fn(&mut Simulation);

pub const EVENTS: &[(&str, Event)] = &[
    ("a broker's endpoint fails", Simulation::fail_a_broker),
    ("all endpoints fail", Simulation::fail_all_brokers),
    ("a partition is not printed", Simulation::hide_a_partition),
    ("a partition moves", Simulation::move_a_partition),
    ("a broker restarts", Simulation::restart_a_broker),
    ("dropped series flood", Simulation::flood),
    ("served series flood", Simulation::flood_the_budget),
    ("Prometheus pauses", Simulation::pause),
    ("a reload", Simulation::reload),
    ("a bad reload", Simulation::reload_a_bad_file),
    ("a planned restart", Simulation::restart),
    ("a crash", Simulation::crash),
    ("an impatient client", Simulation::scrape_beside_an_impatient_client),
    ("the disk fails", Simulation::fail_the_disk),
    ("a heavy query", Simulation::scrape_beside_a_heavy_query),
    ("history is read", Simulation::read_history),
    ("the bucket is down", Simulation::fail_the_bucket),
    ("the disk is lost", Simulation::lose_the_disk),
    ("history is compacted", Simulation::scrape_until_compaction),
];

/// Faults end after this long. With a pause or a restart on top, a gap then stays within the promised hour.
const LONGEST_FAULT: u64 = 40 * 60;
/// It takes 16, and more if a fault has put the compaction off.
const MAX_ROUNDS_BEFORE_COMPACTION: usize = 100;
const PATIENT_TIMEOUT: f64 = 300.0;

pub struct Simulation {
    rng: Rng,
    cluster: Cluster,
    rig: Rig,
    served: Served,
    recorded: Recorded,
    scrape_interval: u64,
    disk: Disk,
    is_bucket_down: bool,
    /// When a scrape last had every partition.
    last_whole_scrape: u64,
}

impl Simulation {
    pub fn start(seed: u64) -> Simulation {
        let mut rng = Rng::with_seed(seed);
        let cluster = Cluster::new(&mut rng);
        let mut simulation = Simulation {
            rig: Rig::start(&cluster, random_rules(&mut rng), seed % 2 == 1),
            scrape_interval: rng.choice([15, 30, 60]).unwrap(),
            rng,
            cluster,
            served: Served::default(),
            recorded: Recorded::default(),
            disk: Disk::Healthy,
            is_bucket_down: false,
            last_whole_scrape: 0,
        };
        simulation.scrape();
        simulation
    }

    /// Ends some of the faults, and chooses what happens next.
    pub fn next_event(&mut self) -> (&'static str, Event) {
        self.end_faults(0.3);
        EVENTS[self.rng.usize(..EVENTS.len())]
    }

    /// With every fault over, nothing that the brokers counted may stay missing.
    pub fn finish(mut self) {
        self.end_faults(1.0);
        self.scrape();
        self.scrape_interval = 30 * 60;
        // All that is owed arrives within a day of the first whole scrape.
        let enough = self.cluster.time + self.scrape_interval + 24 * 3600;
        loop {
            let page = self.scrape();
            if self.served.has_caught_up(&page, &self.cluster) {
                break;
            }
            let raw = self.cluster.raw_increase;
            let topics = self.served.topic_increase();
            assert!(self.cluster.time < enough, "of {raw}, the topics have {topics}:\n{}", page.text);
        }
        self.judge_history();
        self.rig.stop(false);
    }

    fn end_faults(&mut self, chance: f64) {
        for broker in &mut self.cluster.brokers {
            broker.is_failing &= self.rng.f64() >= chance;
            broker.flood.take_if(|_| self.rng.f64() < 2.0 * chance);
            if self.rng.f64() < chance {
                broker.sessions = 0;
            }
        }
        for partition in &mut self.cluster.partitions {
            partition.is_hidden &= self.rng.f64() >= chance;
        }
        if self.rng.f64() < chance {
            self.heal_the_disk();
        }
        if self.rng.f64() < chance {
            self.set_bucket_down(false);
        }
    }

    fn set_bucket_down(&mut self, is_down: bool) {
        self.is_bucket_down = is_down;
        self.rig.s3.set_down(is_down);
    }

    fn judge_history(&self) {
        self.recorded.judge(&self.rig.exporter, self.is_bucket_down);
    }

    fn heal_the_disk(&mut self) {
        if self.disk != Disk::Healthy {
            self.disk = Disk::Healthy;
            self.rig.clock.set_disk(Disk::Healthy);
            // The query waits until the rounds from the fault have been dealt with.
            self.judge_history();
        }
    }

    /// Lets time pass, but ends any gap that would otherwise be longer than promised.
    fn wait(&mut self, seconds: u64) {
        if self.cluster.time + seconds - self.last_whole_scrape > LONGEST_FAULT {
            self.cluster.brokers.iter_mut().for_each(|broker| broker.is_failing = false);
            self.cluster.partitions.iter_mut().for_each(|partition| partition.is_hidden = false);
        }
        self.cluster.advance(seconds, &mut self.rng);
        self.rig.advance(Duration::from_secs(seconds));
    }

    fn scrape(&mut self) -> Page {
        self.scrape_with(|rig, _| rig.exporter.scrape_within(PATIENT_TIMEOUT))
    }

    /// Waits for the next scrape of Prometheus, which `ask` makes, and judges the response.
    fn scrape_with(&mut self, ask: impl FnOnce(&Rig, &Cluster) -> Page) -> Page {
        self.wait(self.scrape_interval);
        self.cluster.publish();
        if self.cluster.readable().count() == self.cluster.partitions.len() {
            self.last_whole_scrape = self.cluster.time;
        }
        let start = self.rig.clock.wall().into();
        let page = ask(&self.rig, &self.cluster);
        let during = TimeRange { start, end: self.rig.clock.wall().into() };
        self.recorded.note_round(during, &self.cluster, self.disk != Disk::Healthy);
        self.served.judge(&page, during, &self.cluster, self.rig.rules);
        page
    }

    fn scrape_some_times(&mut self) {
        for _ in 0..self.rng.u8(1..6) {
            self.scrape();
        }
    }

    fn fail_a_broker(&mut self) {
        self.cluster.brokers[self.rng.usize(..BROKERS)].is_failing = true;
        self.scrape_some_times();
    }

    fn fail_all_brokers(&mut self) {
        self.cluster.brokers.iter_mut().for_each(|broker| broker.is_failing = true);
        self.scrape_some_times();
    }

    fn hide_a_partition(&mut self) {
        self.rng.choice(&mut self.cluster.partitions).unwrap().is_hidden = true;
        self.scrape_some_times();
    }

    fn move_a_partition(&mut self) {
        let unmoved = self.cluster.partitions.iter_mut().filter(|partition| !partition.has_moved);
        if let Some(partition) = self.rng.choice(unmoved.collect::<Vec<_>>()) {
            partition.move_on();
        }
        self.scrape();
    }

    fn restart_a_broker(&mut self) {
        let broker = self.rng.usize(..BROKERS);
        for partition in &mut self.cluster.partitions {
            if partition.broker == broker {
                partition.start_again();
            }
        }
        self.scrape();
    }

    fn flood(&mut self) {
        self.cluster.brokers[self.rng.usize(..BROKERS)].flood = self.rng.choice(Flood::ALL);
        self.scrape();
    }

    fn flood_the_budget(&mut self) {
        self.cluster.brokers[self.rng.usize(..BROKERS)].sessions = self.rng.choice([40, 150, 600]).unwrap();
        self.scrape_some_times();
    }

    fn pause(&mut self) {
        let seconds = self.rng.u64(100..14 * 60);
        // In one step, or the scrape would come just when the job's second round of its own is due.
        self.scrape_interval += seconds;
        self.scrape_with(|rig, _| {
            rig.assert_healthy();
            rig.exporter.scrape_within(PATIENT_TIMEOUT)
        });
        self.scrape_interval -= seconds;
    }

    fn reload(&mut self) {
        self.rig.rules = random_rules(&mut self.rng);
        assert!(self.rig.reload(&self.rig.rules.text()));
        self.scrape();
    }

    fn reload_a_bad_file(&mut self) {
        let text = self.rng.choice(["", "rules: [{drop: ", "rules: [{dorp: x}]"]).unwrap();
        assert!(!self.rig.reload(text), "{text:?} was taken for rules");
        self.scrape();
    }

    fn restart(&mut self) {
        let before = self.rng.choice([0, 0, 130, 400]).unwrap();
        self.wait(before);
        self.rig.stop(self.disk == Disk::Stalled);
        match self.rng.u8(..4) {
            0 => self.rig.clock.step_back(Duration::from_secs(1)),
            1 => self.rig.interrupt_a_start(),
            2 => self.wait(400),
            _ => self.rig.rules = random_rules(&mut self.rng),
        }
        self.rig.start_again(1.0);
        self.scrape();
    }

    fn crash(&mut self) {
        self.kill();
        self.start_after_kill();
    }

    fn kill(&mut self) {
        // A kill may lose the round that is being written, and a query waits for that.
        if self.disk == Disk::Healthy {
            self.judge_history();
        }
        self.rig.kill();
    }

    fn start_after_kill(&mut self) {
        self.rig.start_again(0.0);
        self.cluster.forget_baselines();
        self.served = Served::default();
        self.scrape();
    }

    /// One broker is slow, and a second client gives up on it, before Prometheus asks or while it waits.
    fn scrape_beside_an_impatient_client(&mut self) {
        let slow = self.rng.usize(..BROKERS);
        let is_impatient_first = self.rng.bool();
        self.scrape_with(|rig, cluster| {
            let slow = &cluster.brokers[slow].target;
            let requests = slow.requests().len();
            slow.hold(true);
            thread::scope(|scope| {
                let ask = |timeout| scope.spawn(move || rig.exporter.scrape_within(timeout));
                let early = (!is_impatient_first).then(|| ask(PATIENT_TIMEOUT));
                if early.is_some() {
                    eventually("the slow broker is asked", || slow.requests().len() > requests);
                }
                let impatient = ask(1.0);
                eventually("the impatient client has its response", || {
                    rig.clock.advance(Duration::from_secs(1));
                    impatient.is_finished()
                });
                let impatient = impatient.join().unwrap();
                assert_ne!(impatient.value(&slow.up_series()), Some(1.0));
                let total = impatient.value("global_messages_total").unwrap_or(0.0);
                assert!(total <= cluster.raw_increase as f64, "{}", impatient.text);

                slow.hold(false);
                early.unwrap_or_else(|| ask(PATIENT_TIMEOUT)).join().unwrap()
            })
        });
    }

    fn fail_the_disk(&mut self) {
        if self.disk == Disk::Healthy {
            // The rounds so far must be on disk first, or this fault could take them too.
            self.judge_history();
        }
        self.disk = self.rng.choice([Disk::Stalled, Disk::Full]).unwrap();
        self.rig.clock.set_disk(self.disk);
        self.scrape_some_times();
    }

    fn fail_the_bucket(&mut self) {
        self.set_bucket_down(true);
        self.scrape_some_times();
    }

    /// Only what the bucket has outlives it.
    fn lose_the_disk(&mut self) {
        if self.rig.has_bucket && !self.is_bucket_down && self.disk == Disk::Healthy {
            self.judge_history();
            self.rig.wait_for_uploads();
            self.recorded.note_uploads();
        }
        self.kill();
        self.rig.lose_the_disk();
        self.recorded.note_lost_disk();
        self.start_after_kill();
    }

    /// The next fault may meet the compaction's last steps, or the upload of its block.
    fn scrape_until_compaction(&mut self) {
        self.heal_the_disk();
        self.set_bucket_down(false);
        self.cluster.brokers.iter_mut().for_each(|broker| broker.flood = None);
        let mut most = 0;
        for _ in 0..MAX_ROUNDS_BEFORE_COMPACTION {
            self.scrape();
            let uncompacted = self.rig.uncompacted_rounds();
            if uncompacted < most {
                return;
            }
            most = uncompacted;
        }
        panic!("{most} rounds are not compacted");
    }

    /// The query may be refused, or wait for the disk. The scrape may not.
    fn scrape_beside_a_heavy_query(&mut self) {
        let body = remote_read::encode_request(&Query::new("*", TimeRange::ALL).unwrap());
        let url = format!("{}/history/a/read", self.rig.exporter.url);
        let client = http::client().timeout(Duration::from_secs(1)).build().unwrap();
        thread::spawn(move || client.post(url).body(body).send());
        self.scrape();
    }

    fn read_history(&mut self) {
        self.heal_the_disk();
        self.scrape();
        self.judge_history();
    }
}

fn random_rules(rng: &mut Rng) -> Rules {
    Rules { top_count: rng.usize(1..5), merges_one_topic_first: rng.bool() }
}
