//! What to tell someone who pastes a Prometheus scrape config with keys that a job does not have.

/// The message for `key`, if Prometheus knows it in the place where one of `expected` must stand.
pub fn advice_on_key(key: &str, expected: &[&str]) -> Option<String> {
    let advice = if expected.contains(&"metrics_path") {
        in_job(key)?
    } else if expected.contains(&"selectors") {
        in_kubernetes_sd(key)?
    } else if expected.contains(&"jobs") {
        at_top(key)?
    } else {
        return None;
    };
    Some(format!("\"{key}\" {advice}"))
}

fn in_job(key: &str) -> Option<&'static str> {
    const OTHER_DISCOVERY: &str = "azure consul digitalocean docker dockerswarm ec2 eureka gce hetzner ionos \
        kuma lightsail linode marathon nerve nomad openstack ovhcloud puppetdb scaleway serverset triton uyuni vultr";
    let is_other_discovery =
        |kind: &str| OTHER_DISCOVERY.split_whitespace().any(|other_kind| other_kind == kind);
    Some(match key {
        "scrape_interval" => {
            "belongs in Prometheus, in the job that scrapes promprune: targets are fetched when Prometheus \
             asks. To fetch in the background, write \"interval\""
        }
        "scrape_timeout" => {
            "belongs in Prometheus, in the job that scrapes promprune, which obeys it. For a limit of \
             promprune's own, write \"timeout\""
        }
        "sample_limit"
        | "label_name_length_limit"
        | "label_value_length_limit"
        | "track_timestamps_staleness"
        | "metric_name_validation_scheme"
        | "metric_name_escaping_scheme"
        | "convert_classic_histograms_to_nhcb"
        | "scrape_failure_log_file"
        | "extra_scrape_metrics" => {
            "belongs in Prometheus, in the job that scrapes promprune, where it applies to the pruned series"
        }
        "honor_timestamps" => "is \"timestamps: keep\" here. Without that, timestamps are dropped",
        "body_size_limit" => "is \"limits: {body_size: SIZE}\" here",
        "label_limit" => "is \"limits: {labels: N}\" here",
        "target_limit" => "is \"limits: {targets: N}\" here",
        "bearer_token" => "is \"authorization: {credentials: TOKEN}\" here",
        "bearer_token_file" => "is \"authorization: {credentials_file: PATH}\" here",
        "scrape_protocols"
        | "fallback_scrape_protocol"
        | "enable_http2"
        | "scrape_native_histograms"
        | "scrape_classic_histograms"
        | "always_scrape_classic_histograms"
        | "native_histogram_bucket_limit"
        | "native_histogram_min_bucket_factor" => {
            "has no effect here: promprune fetches the text formats over HTTP/1.1. Remove it"
        }
        "follow_redirects" => "has no effect here: redirects are followed on the same host only. Remove it",
        "keep_dropped_targets" => "has no effect here: the status page finds every dropped target. Remove it",
        "no_proxy" | "proxy_connect_header" | "http_headers" | "oauth2" => {
            "is Prometheus's, and promprune does not support it"
        }
        _ if key.strip_suffix("_sd_configs").is_some_and(is_other_discovery) => {
            "belongs in Prometheus: let it discover the targets, and set its proxy_url to promprune"
        }
        _ => return None,
    })
}

fn in_kubernetes_sd(key: &str) -> Option<&'static str> {
    Some(match key {
        "api_server" | "tls_config" | "authorization" | "basic_auth" | "bearer_token"
        | "bearer_token_file" => {
            "is not read here: remove it to use the pod's service account, or give \"kubeconfig_file\""
        }
        "follow_redirects" | "enable_http2" => "has no effect here. Remove it",
        "attach_metadata" => {
            "is not supported: targets have no labels of nodes or namespaces. To use those, let Prometheus \
             discover the targets, and set its proxy_url to promprune"
        }
        _ => return None,
    })
}

fn at_top(key: &str) -> Option<&'static str> {
    Some(match key {
        "scrape_configs" => "is \"jobs\" here",
        "global" | "alerting" | "rule_files" | "remote_write" | "remote_read" => {
            "belongs in Prometheus's own config"
        }
        _ => return None,
    })
}
