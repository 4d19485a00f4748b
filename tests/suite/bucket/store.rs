//! What is in the bucket and what is on disk, through outages, lost disks and hand-overs.

use std::fs;

use axum::http::Method;
use promprune::history::{BucketSettings, HistorySettings, Query, Reader, TimeRange, Timestamp};
use promprune::memory::MemoryLimit;

use super::rig::*;
use crate::support::eventually;
use crate::support::recorded::{MINUTE, Model, Rig, samples, settings, size};
use crate::support::s3::S3;

#[test]
fn a_round_takes_one_upload_and_an_empty_disk_answers_for_all() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut first = replica(settings(), hasty(&s3));
    record(&mut first, &mut model, 0..35);
    eventually("the covered objects are deleted", || rounds(objects(&s3)) == [16, 16, 1, 1, 1]);
    let requests = s3.take_requests();
    let count = |start: &str| requests.iter().filter(|request| request.starts_with(start)).count();
    // A block's last round may be compacted before it is uploaded.
    assert!((35..=37).contains(&count("PUT promprune/a/")), "{requests:?}");
    assert_eq!(count("GET promprune/a/"), 0);
    drop(first);

    let mut second = replica(settings(), hasty(&s3));
    assert_eq!(ask(&second, until(34)), Ok(model.select("m", until(34))));
    assert_eq!(on_disk(&second), []);
    record(&mut second, &mut model, 35..48);
    eventually("it compacts the rounds of both", || rounds(objects(&s3)) == [16, 16, 16]);
    assert_eq!(in_bucket(&s3, until(47)), model.select("m", until(47)));
}

#[test]
fn while_the_bucket_is_down_rounds_wait_and_can_be_queried() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut rig = replica(settings(), hasty(&s3));
    record(&mut rig, &mut model, 0..10);
    wait_for_listings(&s3);
    s3.set_down(true);
    (10..20).for_each(|number| record_at(&mut rig, &mut model, minute(number)));
    eventually("it compacts", || rounds(on_disk(&rig)) == [16, 1, 1, 1, 1]);
    eventually("it says why", || {
        rig.history.status().errors().any(|error| error.contains("cannot upload") && error.contains("503"))
    });
    assert_eq!(backlog(&rig), size(&rig.directory()));
    assert_eq!(ask(&rig, until(19)), Ok(model.select("m", until(19))));

    s3.set_down(false);
    eventually("the bucket catches up", || rounds(objects(&s3)) == [16, 1, 1, 1, 1]);
    eventually("the fault ends", || rig.history.status().errors().next().is_none());
    assert_eq!(in_bucket(&s3, until(19)), model.select("m", until(19)));
}

#[test]
fn a_query_that_cannot_know_or_read_the_bucket_fails_with_the_cause() {
    let s3 = S3::start();
    let mut model = Model::default();
    record(&mut replica(settings(), hasty(&s3)), &mut model, 0..3);
    s3.set_down(true);
    let mut rig = replica(settings(), hasty(&s3));
    let error = ask(&rig, until(2)).unwrap_err();
    assert!(error.contains("cannot list s3://metrics/promprune/a: it answered HTTP 503"), "{error}");

    // What came after the start is all here.
    let now = Timestamp::now() + MINUTE;
    record_at(&mut rig, &mut model, now);
    let present = TimeRange { start: now, end: now };
    assert_eq!(ask(&rig, present), Ok(model.select("m", present)));

    let second = objects(&s3)[1].to_string();
    s3.fail(move |_, key| key.ends_with(&second));
    let error = ask(&rig, until(2)).unwrap_err();
    assert!(error.contains("cannot read") && error.contains("503") && !error.contains("hunter2"), "{error}");
    assert_eq!(rig.history.status().damaged, []);
    s3.set_down(false);
    assert_eq!(ask(&rig, until(2)), Ok(model.select("m", until(2))));
}

#[test]
fn covered_objects_stay_until_their_cover_is_there_and_the_delay_has_passed() {
    let s3 = S3::start();
    let mut model = Model::default();
    s3.fail(|method, key| method == Method::PUT && key.contains("-16-all-"));
    let mut rig = replica(settings(), hasty(&s3));
    record(&mut rig, &mut model, 0..15);
    record_at(&mut rig, &mut model, minute(15));
    eventually("it compacts", || rounds(on_disk(&rig)) == [16]);
    let mut requests = wait_for_listings(&s3);

    let patient = BucketSettings::of(s3.bucket("a"));
    assert!(rig.history.reload_bucket(Some(&patient)));
    s3.set_down(false);
    wait_for_uploads(&rig);
    // Listings are frequent after a hand-over.
    [false, true].into_iter().for_each(|is_holder| rig.history.set_holder(is_holder));
    requests.extend(wait_for_listings(&s3));
    assert!(!requests.iter().any(|request| request.starts_with("DELETE")), "{requests:?}");
    assert_eq!(in_bucket(&s3, until(15)), model.select("m", until(15)));

    rig.history.reload_bucket(Some(&hasty(&s3)));
    eventually("they are deleted", || rounds(objects(&s3)) == [16]);
}

#[test]
fn a_reader_follows_the_rounds_into_the_block_that_replaced_theirs() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut rig = replica(settings(), hasty(&s3));
    record(&mut rig, &mut model, 0..10);
    let mut reader = Reader::in_bucket(s3.bucket("a"), &MemoryLimit::default(), minute(9));
    reader.select(&Query::new("up", until(0)).unwrap()).unwrap();
    record(&mut rig, &mut model, 10..16);
    eventually("its objects are deleted", || rounds(objects(&s3)) == [16]);

    let query = Query::new("m", until(9)).unwrap();
    s3.fail(|_, key| key.is_empty());
    for _ in 0..2 {
        assert!(reader.select(&query).unwrap_err().to_string().contains("cannot list"));
    }
    s3.set_down(false);
    assert_eq!(samples(&reader.select(&query).unwrap()), model.select("m", until(9)));
}

#[test]
fn a_standby_uploads_its_own_rounds_and_neither_compacts_nor_deletes() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut rig = replica(settings(), hasty(&s3));
    rig.history.set_holder(false);
    record(&mut rig, &mut model, 0..17);
    rig.history.reload(HistorySettings { max_size: 64 << 10, ..settings() });
    wait_for_listings(&s3);
    assert_eq!(rounds(objects(&s3)), [1; 17]);

    rig.history.reload(settings());
    rig.history.set_holder(true);
    record(&mut rig, &mut model, 17..18);
    eventually("the holder does both", || rounds(objects(&s3)) == [16, 1, 1]);
}

#[test]
fn a_holder_that_comes_back_as_a_standby_uploads_the_rounds_that_waited() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut before = Rig::new(settings());
    (0..3).for_each(|number| record_at(&mut before, &mut model, minute(number)));
    drop(before.history);
    s3.set_down(true);
    let rig = Rig::start_with_bucket(before.state_dir, settings(), Some(hasty(&s3)), before.memory);
    rig.history.set_holder(false);
    eventually("they count as waiting", || backlog(&rig) == size(&rig.directory()));
    s3.set_down(false);
    wait_for_uploads(&rig);
    assert_eq!(in_bucket(&s3, until(2)), model.select("m", until(2)));
}

#[test]
fn two_holders_on_a_flaky_bucket_lose_and_double_no_round() {
    let s3 = S3::start();
    let mut dice = fastrand::Rng::with_seed(1);
    s3.fail(move |_, _| dice.u8(..4) == 0);
    let mut model = Model::default();
    let mut both = [(); 2].map(|()| replica(settings(), hasty(&s3)));
    for number in 0..100 {
        record(&mut both[number as usize / 3 % 2], &mut model, number..number + 1);
    }
    s3.set_down(false);
    let expected = model.select("m", until(99));
    assert_eq!(in_bucket(&s3, until(99)), expected);
    for rig in &both {
        eventually("each has all", || ask(rig, until(99)).as_ref() == Ok(&expected));
    }
    eventually("the bucket has each round once", || {
        both.iter().for_each(|rig| rig.history.compact_now());
        rounds(objects(&s3)) == [100]
    });
    assert_eq!(in_bucket(&s3, until(99)), expected);
}

#[test]
fn retention_and_max_size_apply_to_the_bucket_and_a_standby_follows() {
    let s3 = S3::start();
    let mut model = Model::default();
    // No two rounds fit in one block.
    let limits = HistorySettings { retention: MINUTE * 400, ..settings() };
    let now = Timestamp::now();
    let times = [390, 330, 270, 210, 150, 90, 30, 0].map(|minutes| now - MINUTE * minutes);
    let mut holder = replica(HistorySettings { max_size: 60 << 10, ..limits }, hasty(&s3));
    times.iter().for_each(|&time| record_at(&mut holder, &mut model, time));
    wait_for_uploads(&holder);
    let standby = replica(limits, hasty(&s3));
    standby.history.set_holder(false);
    eventually("only recent blocks are on disk", || {
        [&holder, &standby].map(|rig| on_disk(rig).len()) == [2, 2]
    });
    assert_eq!(objects(&s3).len(), 8);

    let firsts = || Vec::from_iter(objects(&s3).iter().map(|block| block.first));
    holder.history.reload(HistorySettings { retention: MINUTE * 300, max_size: 60 << 10, ..limits });
    eventually("retention deletes two", || firsts() == times[2..]);
    holder.history.reload(HistorySettings { max_size: 4096, ..limits });
    eventually("max_size leaves one", || firsts() == times[7..]);
    let all = TimeRange { start: times[0], end: now };
    for rig in [&holder, &standby] {
        eventually("it has only that", || {
            ask(rig, all) == Ok(model.select("m", TimeRange { start: now, ..all }))
        });
    }
}

#[test]
fn on_a_small_disk_copies_go_first_and_then_the_oldest_rounds_that_wait() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut rig = replica(settings(), BucketSettings { max_local_size: 4 * 4096, ..hasty(&s3) });
    rig.history.set_holder(false);
    record(&mut rig, &mut model, 0..6);
    s3.set_down(true);
    (6..11).for_each(|number| record_at(&mut rig, &mut model, minute(number)));
    assert_eq!(Vec::from_iter(on_disk(&rig).iter().map(|block| block.first)), [7, 8, 9, 10].map(minute));

    s3.set_down(false);
    rig.history.set_holder(true);
    wait_for_listings(&s3);
    wait_for_uploads(&rig);
    // That takes nothing older out of the bucket.
    for range in [until(5), TimeRange { start: minute(7), end: minute(10) }] {
        assert_eq!(ask(&rig, range), Ok(model.select("m", range)));
    }
}

#[test]
fn uploaded_rounds_are_no_gap_when_the_block_that_covered_them_goes_without_its_upload() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut rig = replica(settings(), BucketSettings::of(s3.bucket("a")));
    record(&mut rig, &mut model, 0..10);
    wait_for_listings(&s3);
    s3.set_down(true);
    (10..17).for_each(|number| record_at(&mut rig, &mut model, minute(number)));
    eventually("it compacts", || rounds(on_disk(&rig)) == [16, 1]);
    rig.history.reload_bucket(Some(&BucketSettings { max_local_size: 4096, ..hasty(&s3) }));
    eventually("the block goes", || rounds(on_disk(&rig)) == [1]);

    assert!(ask(&rig, until(9)).unwrap_err().contains("cannot list"));
    s3.set_down(false);
    assert_eq!(ask(&rig, until(9)), Ok(model.select("m", until(9))));
}

#[test]
fn history_from_before_the_bucket_is_uploaded_whole_though_it_is_past_max_local_size() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut before = Rig::new(settings());
    (0..10).for_each(|number| record_at(&mut before, &mut model, minute(number)));
    drop(before.history);
    s3.set_down(true);
    let bucket = BucketSettings { max_local_size: 4 * 4096, ..hasty(&s3) };
    let mut rig = Rig::start_with_bucket(before.state_dir, settings(), Some(bucket), before.memory);
    record_at(&mut rig, &mut model, minute(10));
    s3.set_down(false);
    wait_for_uploads(&rig);
    eventually("the limit holds", || on_disk(&rig).len() <= 4);
    assert_eq!(in_bucket(&s3, until(10)), model.select("m", until(10)));
}

#[test]
fn a_sound_copy_replaces_a_lost_or_damaged_one() {
    let s3 = S3::start();
    let mut model = Model::default();
    let mut rig = replica(settings(), hasty(&s3));
    record(&mut rig, &mut model, 0..4);
    let uploaded = s3.objects();
    let names = objects(&s3);
    s3.remove(&format!("promprune/a/{}", names[0]));
    s3.put(&format!("promprune/a/{}", names[1]), "cut short");
    eventually("both are uploaded again", || s3.objects() == uploaded);

    fs::remove_file(rig.directory().join(names[2].to_string())).unwrap();
    fs::write(rig.directory().join(names[3].to_string()), "damaged").unwrap();
    assert_eq!(ask(&rig, until(3)), Ok(model.select("m", until(3))));
    assert_eq!(rig.history.status().damaged, []);
}
