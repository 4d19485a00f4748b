//! With a bucket, the rounds that it lacks are on each replica.

use promprune::history::{BucketSettings, TimeRange};

use super::rig::{Replica, minutes, recorded_alone};
use crate::bucket::rig::{in_bucket, objects, replica, wait_for_uploads};
use crate::support::eventually;
use crate::support::recorded::settings;
use crate::support::s3::S3;

fn holder(s3: &S3) -> Replica {
    Replica { rig: replica(settings(), BucketSettings::of(s3.bucket("a"))) }
}

fn standby(s3: &S3, of: &Replica) -> Replica {
    let standby = holder(s3);
    standby.rig.history.set_holder(false);
    standby.follow(&[&of.wire()]);
    standby.wait_for_the_past();
    standby
}

fn wait_for_listing(replica: &Replica) {
    eventually("the bucket is listed", || replica.rig.history.status().bucket.unwrap().bytes.is_some());
}

#[test]
fn rounds_of_an_outage_outlive_the_holders_disk_and_reach_the_bucket() {
    let s3 = S3::start();
    let mut first = holder(&s3);
    let second = standby(&s3, &first);
    wait_for_listing(&first);
    s3.set_down(true);
    for minute in 0..20 {
        first.record([minute]);
        second.whole(minute);
    }
    eventually("the standby has the holder's compacted block", || second.rig.blocks() == [16, 1, 1, 1, 1]);

    second.follow(&[]);
    drop(first);
    second.rig.history.set_holder(true);
    assert_eq!(second.whole(19), recorded_alone(19));
    s3.set_down(false);
    wait_for_uploads(&second.rig);
    let mut expected = recorded_alone(19);
    expected.retain(|series, _| series.starts_with("m{"));
    assert_eq!(in_bucket(&s3, minutes(0, 19)), expected);
}

#[test]
fn a_replica_that_starts_during_an_outage_answers_and_refuses_what_its_peer_does() {
    let s3 = S3::start();
    let mut earlier = holder(&s3);
    earlier.record(0..3);
    wait_for_uploads(&earlier.rig);
    drop(earlier);
    assert_eq!(objects(&s3).len(), 3);
    let mut first = holder(&s3);
    wait_for_listing(&first);
    first.record(30..32);
    wait_for_uploads(&first.rig);
    s3.set_down(true);
    first.record(32..34);

    let second = standby(&s3, &first);
    assert_eq!(second.query(minutes(30, 33)), Ok(first.query(minutes(30, 33)).unwrap()));
    for replica in [&first, &second] {
        assert!(replica.query(minutes(0, 33)).unwrap_err().contains("s3://"));
    }
    s3.set_down(false);
    assert_eq!(second.query(TimeRange::ALL).unwrap().0, first.query(TimeRange::ALL).unwrap().0);
}
