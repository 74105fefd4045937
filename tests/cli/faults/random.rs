//! A seeded random mix of applies, deletes, sends and `kill -9`.
//!
//! `CASTCTL_FAULTS` is the number of kills, and `CASTCTL_SEED` the seed of the first round. A seed determines the
//! operations, but not their timing.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::{assert_nothing_leaks, read_inbox};
use crate::support::*;

/// Each round has a sandbox of its own, and ends with every check.
const FAULTS_PER_ROUND: u64 = 20;
const NAMES: [&str; 4] = ["ann", "bob", "cat", "dan"];

/// Each actor's `model`.
type Models = BTreeMap<String, String>;

struct Round {
    sandbox: Sandbox,
    rng: Rng,
    /// The expected content of the store.
    models: Models,
    /// The recipient and text of each acknowledged message, by id.
    sent: BTreeMap<u32, (String, String)>,
    fault_count: u64,
}

/// Each agent has a detached child that only SIGKILL terminates.
fn build_team(models: &Models) -> Team {
    let spec = |model| format!("model: {model}, stopGraceSeconds: 1, {}", format_script("child detached"));
    models.iter().fold(Team::named("crew"), |team, (name, model)| team.actor(name, &spec(model)))
}

impl Round {
    fn new(seed: u64) -> Self {
        let models: Models = NAMES.iter().map(|name| ((*name).into(), "first".into())).collect();
        Self {
            sandbox: Sandbox::with(&build_team(&models)),
            rng: Rng::with_seed(seed),
            models,
            sent: [].into(),
            fault_count: 0,
        }
    }

    fn read_stored_models(&self) -> Models {
        let actors = self.sandbox.run_json("get actors");
        let entry = |it: &Value| Some((it["metadata"]["name"].as_text().into(), it["spec"]["model"].as_str()?.into()));
        actors["items"].as_list().iter().filter_map(entry).collect()
    }

    /// Runs a command while an agent, a holder or the controller is killed. Returns its output if it succeeded.
    fn run_with_fault(&mut self, line: &str) -> Option<String> {
        let target_pattern = ["--model=", "castctl holder", "controller run"][self.rng.usize(..3)];
        let (delay, target_index) = (Duration::from_millis(self.rng.u64(..60)), self.rng.usize(..12));
        let sandbox = &self.sandbox;
        // Listing processes takes as long as a command. A list made beforehand lets the kill land during the command,
        // and one made afterwards includes the processes that the command started.
        let early_pids = self.rng.bool().then(|| sandbox.find_processes(target_pattern));
        let (output, was_killed) = thread::scope(|scope| {
            let command = scope.spawn(|| sandbox.command("castctl").args(line.split(' ')).output().unwrap());
            thread::sleep(delay);
            let running = early_pids.unwrap_or_else(|| sandbox.find_processes(target_pattern));
            let kill_result =
                running.get(target_index % running.len().max(1)).filter(|pid| is_alive(**pid)).map(|pid| kill(*pid));
            (command.join().unwrap(), kill_result.is_some())
        });
        self.fault_count += u64::from(was_killed);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let outcome = if was_killed { "killed" } else { "missed" };
        eprintln!("{line}, with `{target_pattern}` {outcome} after {delay:?}: {} {stderr}", output.status);
        assert!(output.status.success() || (target_pattern == "controller run" && output.status.code() == Some(1)));
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    /// A change that was not acknowledged may be stored or not, but never in part.
    fn run_change(&mut self, line: &str, expected: &Models) {
        let acknowledged = self.run_with_fault(line).is_some();
        let stored = self.read_stored_models();
        assert!(stored == *expected || (!acknowledged && stored == self.models), "{stored:?} after {expected:?}");
        self.models = stored;
    }

    fn run_step(&mut self, number: u64) {
        let (mut expected, existing_name) = (self.models.clone(), self.rng.choice(self.models.keys()).unwrap().clone());
        match self.rng.u8(..5) {
            0 if expected.len() > 1 => {
                expected.remove(&existing_name);
                self.run_change(&format!("delete actor {existing_name} --timeout 90s"), &expected);
            }
            0..=2 => {
                for name in self.rng.choose_multiple(NAMES, 2) {
                    expected.insert(name.into(), format!("m{number}"));
                }
                self.sandbox.write("team.yaml", build_team(&expected).to_string());
                self.run_change("apply -f team.yaml", &expected);
            }
            _ => {
                let text = format!("text-{number}");
                if let Some(receipt) = self.run_with_fault(&format!("send {existing_name} {text} -o json")) {
                    self.sent.insert(receipt.parse::<Value>().unwrap()["id"].as_u32(), (existing_name, text));
                }
            }
        }
    }

    /// Recreates the deleted actors, and waits until each has exactly one agent with the last applied spec.
    fn assert_converges(&mut self) {
        let sandbox = &self.sandbox;
        assert_eq!(self.read_stored_models(), self.models);
        for name in NAMES {
            self.models.entry(name.into()).or_insert("last".into());
        }
        sandbox.apply(&build_team(&self.models));
        for (name, model) in &self.models {
            let actor = sandbox.actor(name);
            wait_until(&format!("{name} runs {model}"), || {
                actor.get_condition("Ready")["status"] == "True"
                    && is_alive(actor.get_pid())
                    && actor.read_flag("model").as_ref() == Some(model)
            });
            let starts = Value::from(actor.read_events("start"));
            assert!(
                starts.collect_field("concurrent_pids").iter().all(|it| it.as_list().is_empty()),
                "{name} ran twice at once"
            );
        }
        sandbox.assert_converged();
        wait_until("there is one controller, and a holder, an agent and a child for each actor", || {
            sandbox.count_processes() == 1 + 3 * NAMES.len()
        });
    }

    fn assert_messages_delivered(&self) {
        let mut read = BTreeMap::new();
        for name in NAMES {
            for message in read_inbox(self.sandbox.actor(name)) {
                read.insert(message["id"].as_u32(), (name.to_string(), message["text"].as_text().to_string()));
            }
        }
        for (id, message) in &self.sent {
            assert_eq!(read.get(id), Some(message), "message {id} was lost");
        }
        let mut texts: Vec<_> = read.values().collect();
        texts.sort();
        assert!(texts.windows(2).all(|pair| pair[0] != pair[1]), "a message was stored twice: {texts:?}");
    }
}

#[test]
fn after_random_faults_the_team_converges_and_nothing_is_lost_doubled_or_leaked() {
    let round_count = read_env_number("CASTCTL_FAULTS", 40).div_ceil(FAULTS_PER_ROUND);
    for seed in (read_env_number("CASTCTL_SEED", 1)..).take(round_count.try_into().unwrap()) {
        eprintln!("seed {seed}");
        let (mut round, mut step_count) = (Round::new(seed), 0);
        while round.fault_count < FAULTS_PER_ROUND {
            step_count += 1;
            round.run_step(step_count);
        }
        round.assert_converges();
        round.assert_messages_delivered();
        round.sandbox.run_ok("delete group crew");
        assert_nothing_leaks(&round.sandbox);
        eprintln!("seed {seed} passed: {step_count} commands, {} messages", round.sent.len());
    }
}

#[test]
fn a_delete_reports_a_controller_crash_and_the_next_controller_finishes_it() {
    let sandbox = Sandbox::with(&Team::of_one(&format!("stopGraceSeconds: 600, {}", format_script("ignore TERM"))));
    let ann = sandbox.actor("ann");
    let output = thread::scope(|scope| {
        let delete = scope.spawn(|| sandbox.run_failing("delete actor ann --timeout 90s"));
        wait_until("it was asked to stop", || !ann.read_events("term").is_empty());
        kill(sandbox.get_controller_pid());
        delete.join().unwrap()
    });
    assert_contains(output, "castctl controller start");
    kill(ann.get_pid());
    sandbox.run_ok("controller start");
    wait_until("only the controller is left", || sandbox.list_processes() == [sandbox.get_controller_pid()]);
    assert_eq!(ann.count_launches(), 1);
}
