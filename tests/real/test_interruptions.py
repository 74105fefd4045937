"""A request survives a kill of its agent, and keys that leave the input box empty do not block delivery."""

import re

import pytest

from agents import answer, kill_agent, parametrize_runner, parametrize_runtime, run_turn
from harness import actor, group
from model import HeldResponse, TextResponse, ToolCall
from polling import assert_consistently, wait_until

UP, DOWN, CTRL_Z = "\x1b[A", "\x1b[B", "\x1a"
# Exceeds castctl's delay after the user's last keystroke.
OBSERVATION_SECONDS = 4


@parametrize_runtime
@parametrize_runner
def test_an_agent_that_is_killed_during_a_turn_finishes_the_request(machine, model, runtime, runner):
    def answer_quoted_request(request):
        assert re.search(r"from user: \W+THE-REQUEST", request.text)
        return answer("finished")

    response = HeldResponse(TextResponse("never sent"))
    model.on("THE-REQUEST", ToolCall("inbox_read"), response)
    machine.apply(group(), actor("agent", runtime, runner=runner))
    message_id = machine.send("agent", "THE-REQUEST")
    response.wait()
    machine.wait_activity("agent", "working")

    # The notice quotes the request, whose marker must not select the first script again.
    model.scripts.clear()
    model.on("continue that work", ToolCall("inbox_read"), answer_quoted_request)
    kill_agent(machine, "agent")
    wait_until(lambda: any(message["text"] == "finished" for message in machine.messages()), "the reply")
    assert machine.get_message(message_id)["turnFailure"] is None
    machine.wait_event("TurnInterrupted")


@parametrize_runtime
@pytest.mark.parametrize("has_history", [False, True])
def test_up_and_down_in_an_empty_input_box_do_not_block_delivery(machine, model, runtime, has_history):
    machine.apply(group(), actor("agent", runtime))
    terminal = machine.attach("agent")
    if has_history:
        run_turn(machine, "agent", "FIRST-TURN")
    terminal.send_keys(UP)
    if has_history:
        machine.send("agent", "AFTER-THE-KEYS")
        assert_consistently(
            lambda: not model.has_received("AFTER-THE-KEYS"), "the recalled line is a draft", OBSERVATION_SECONDS
        )
    terminal.send_keys(DOWN)
    terminal.detach()
    if not has_history:
        machine.send("agent", "AFTER-THE-KEYS")
    model.wait("AFTER-THE-KEYS")


@parametrize_runtime
def test_ctrl_z_does_not_suspend_the_agent(machine, runtime):
    machine.apply(group(), actor("agent", runtime))
    terminal = machine.attach("agent")
    terminal.send_keys(CTRL_Z)
    terminal.detach()
    run_turn(machine, "agent", "AFTER-CTRL-Z")
