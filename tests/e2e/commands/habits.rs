//! What kubectl's users expect of any command.

use std::io::{Write, pipe};
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

#[test]
fn linked_as_a_plugin_it_runs_under_kubectl_with_its_flags() {
    let (world, folder) = (World::new(), TempDir::new().unwrap());
    world.config_map_rule("pull", "");
    symlink(env!("CARGO_BIN_EXE_kubeferry"), folder.path().join("kubectl-ferry")).unwrap();
    let ferry = |words: &[&str]| {
        run(command(tool("kubectl").unwrap())
            .envs([PATIENT])
            .env("PATH", folder.path())
            .arg("ferry")
            .args(words))
    };
    let kubeconfig = world.hub.kubeconfig_path();
    let hub = ["--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "lab"];
    let status =
        ferry(&[&["status", "resourcesyncrule/pull", "-n", "web", "-oyaml"], &hub[..]].concat())
            .exits(0);
    assert_eq!(documents(&status.stdout)[0]["rules"][0]["name"], "pull");
    assert!(ferry(&["plan", "--help"]).exits(0).stdout.contains("Usage: kubectl ferry plan"));
    assert!(ferry(&["status"]).exits(2).stderr.contains("pass --kubeconfig"));

    let spoke = world.spoke_with("east").unregistered();
    refuses(
        &world,
        &format!("status --kubeconfig {}", spoke.kubeconfig_path().display()),
        "if that is not the hub",
    );
}

#[test]
fn a_closed_pipe_ends_a_command_quietly_and_keeps_its_exit_code() {
    let world = World::new();
    world.config_map_rule("push", HUB_TO_EAST);
    for (line, code) in [("completion zsh", 0), ("status --watch", 0), ("plan", 2)] {
        let (_, mut writer) = pipe().unwrap();
        // A process that another test is starting holds the other end for a moment.
        eventually("the pipe is closed", || writer.write(b" ").is_err());
        let output = command_for(&world, line).stdout(writer).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && !stderr.contains("pipe"), "{line}: {stderr}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = run(kubeferry().args(["completion", "bash"])).exits(0).stdout;
    let trial = "COMP_WORDS=(kubeferry join --spoke-c); COMP_CWORD=2; _kubeferry kubeferry --spoke-c join; echo ${COMPREPLY[@]}";
    let file = scratch_file("trial.bash", format!("{script}\n{trial}"));
    assert_eq!(run(command("bash").arg(file)).exits(0).stdout, "--spoke-context\n");
}

/// util-linux's `script` lends the command a terminal.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_it_asks_and_uses_colour_unless_told_not_to() {
    let world = World::new();
    world.hub.apply(&world.cluster("east"));
    let on_terminal = |line: &str, typed: &str| {
        let line = format!("{line}; exit $?")
            .replace("kubeferry", &format!("'{}'", env!("CARGO_BIN_EXE_kubeferry")));
        let pipeline = ["-c", "echo \"$0\" | script -qec \"$1\" /dev/null", typed, &line];
        run(command("sh")
            .envs([PATIENT])
            .env("KUBECONFIG", world.hub.kubeconfig_path())
            .args(pipeline))
    };
    assert!(on_terminal("kubeferry status", "").exits(0).stdout.contains("\x1b[33m"));
    assert!(!on_terminal("NO_COLOR=1 kubeferry status", "").exits(0).stdout.contains('\x1b'));
    assert!(
        on_terminal("kubeferry leave east", "").exits(1).stdout.contains("unregister east? [y/N]")
    );
    assert_eq!(world.hub.clusters().count(), 1);
    on_terminal("kubeferry leave east", "y").exits(0);
    assert_eq!(world.hub.clusters().count(), 0);
}
