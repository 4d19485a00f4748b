//! Mistakes in `object_store`, its flag and the `AWS_*` variables.

use std::process::Command;

use crate::support::exporter::{Folder, job};

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.args(["--state-dir=state", "--listen=127.0.0.1:0"]).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && said.contains(cause) && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_mistake_is_named_at_the_start_and_no_secret_is_quoted() {
    let folder = Folder::new();
    for (keys, cause) in [
        ("object_store: 's3://key:hunter2@metrics/p'", "Keys go in AWS_ACCESS_KEY_ID"),
        ("object_store: 'https://key:hunter2@s3/metrics'", "it does not start with s3://"),
        ("max_local_size: 1GiB", "max_local_size has no effect without object_store"),
        ("object_store: 's3://metrics', max_local_size: 10", "history.max_local_size is 10 B"),
    ] {
        folder.write("config.yaml", job(&format!("allow: [b], history: {{{keys}}}")));
        assert_refused(folder.command().arg("--config=config.yaml"), cause);
    }

    let with_flag = |url: &str| {
        let mut command = folder.command();
        command.args(["--allow=b", "--object-store", url]);
        command
    };
    assert_refused(
        with_flag("s3://key:hunter2@metrics").arg("--history=6h"),
        "--object-store: expected s3://",
    );
    assert_refused(&mut with_flag("s3://metrics"), "--history <DURATION>");
    for (name, value, cause) in [
        ("AWS_ENDPOINT_URL", "http://key:hunter2@127.0.0.1", "AWS_ENDPOINT_URL may have no user"),
        ("AWS_ENDPOINT_URL", "127.0.0.1", "AWS_ENDPOINT_URL must be a URL"),
        ("AWS_SECRET_ACCESS_KEY", "", "go together"),
        ("AWS_SESSION_TOKEN", "hunter2\nx", "AWS_SESSION_TOKEN has a character"),
        ("AWS_CA_BUNDLE", "missing.pem", "cannot read missing.pem"),
        ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "perhaps", "the AWS_* variables are not valid"),
    ] {
        assert_refused(with_flag("s3://metrics").arg("--history=6h").env(name, value), cause);
    }
}
