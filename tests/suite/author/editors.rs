//! `promprune schema` and `promprune completions`.

use serde_json::Value;

use super::{assert_has, run};
use crate::support::exporter::Folder;

#[test]
fn each_schema_names_its_keys_and_refuses_others() {
    let kinds: [(&[&str], _); 3] =
        [(&["schema"], "rules"), (&["schema", "config"], "jobs"), (&["schema", "tests"], "tests")];
    for (arguments, key) in kinds {
        let schema: Value = serde_json::from_str(&run(&Folder::new(), arguments, 0)).unwrap();
        assert!(schema["properties"][key].is_object(), "{schema}");
        assert_eq!(schema["additionalProperties"], false);
    }
}

#[test]
fn each_shell_learns_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_has(&run(&Folder::new(), &["completions", shell], 0), &["promprune", "analyze", "retention"]);
    }
    run(&Folder::new(), &["completions", "sh"], 2);
}
