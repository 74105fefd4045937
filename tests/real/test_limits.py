"""Provider errors, rate limits and budgets."""

import time

import pytest

from agents import parametrize_runner, parametrize_runtime, restart, run_turn
from harness import GROUP, actor, group
from model import INPUT_TOKENS, OUTPUT_TOKENS, ErrorResponse, ToolCall
from polling import assert_consistently, wait_until

TOKENS_PER_REQUEST = INPUT_TOKENS + OUTPUT_TOKENS


@parametrize_runtime
@parametrize_runner
def test_http_401_fails_turn_without_restart(machine, model, runtime, runner):
    model.on("REFUSED", ErrorResponse(401))
    machine.apply(group(), actor("agent", runtime, runner=runner))
    pid = machine.pid("agent")
    run_turn(machine, "agent", "TURN-1")
    machine.send("agent", "REFUSED")

    failure = machine.wait_condition("agent", "TurnFailed")
    # In a terminal, Codex reports an error without its cause.
    assert failure["reason"] == ("ProviderError" if (runtime, runner) == ("codex", "pty") else "AuthenticationFailed")
    assert run_turn(machine, "agent", "NEXT-TURN").has_user_text("TURN-1")
    wait_until(lambda: machine.get_condition("agent", "TurnFailed").get("status") != "True", "TurnFailed to be cleared")
    assert (machine.pid("agent"), machine.status("agent").get("restarts", 0)) == (pid, 0)


@pytest.mark.parametrize(("runtime", "runner"), [("claude", "pty"), ("claude", "headless"), ("codex", "headless")])
def test_http_429_defers_delivery(machine, model, runtime, runner):
    model.on("REFUSED", ErrorResponse(429))
    machine.apply(group(), actor("agent", runtime, runner=runner))
    pid = machine.pid("agent")
    machine.send("agent", "REFUSED")

    machine.wait_condition("agent", "RateLimited")
    message_id = machine.send("agent", "NEXT-TURN")
    assert_consistently(lambda: machine.get_message(message_id)["delivery"] == "queued", "the message is queued")
    assert machine.pid("agent") == pid


def test_usage_limit_defers_delivery_until_reset(machine, model):
    reset_times = []

    def build_rate_limit_error(_):
        reset_times.append(int(time.time()) + 8)
        window = {"used-percent": 100, "window-minutes": 300, "reset-at": reset_times[0]}
        headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
        return ErrorResponse(429, headers, {"error": {"type": "usage_limit_reached", "resets_at": reset_times[0]}})

    model.on("REFUSED", build_rate_limit_error)
    machine.apply(group(), actor("agent", "codex", runner="headless"))
    machine.send("agent", "REFUSED")
    limit = machine.wait_condition("agent", "RateLimited")
    assert time.strftime("%H:%M:%S", time.gmtime(reset_times[0])) in limit["message"]

    machine.send("agent", "NEXT-TURN")
    model.wait("NEXT-TURN")
    assert time.time() >= reset_times[0]


@parametrize_runtime
@parametrize_runner
def test_usage_accumulates_across_resume_and_exceeds_budget(machine, model, runtime, runner):
    def build_team(request_count):
        spec = {"runner": runner} | ({"model": "claude-sonnet-4-5"} if runtime == "claude" else {})
        return group(budget={"dailyTokens": request_count * TOKENS_PER_REQUEST - 1}), actor("agent", runtime, **spec)

    def get_spend():
        return machine.json("budget")["items"][0]

    def wait_for_spend(request_count):
        wait_until(
            lambda: get_spend()["tokens"] >= request_count * TOKENS_PER_REQUEST,
            f"{request_count} requests to be counted",
        )
        assert (get_spend()["tokens"], len(model.requests)) == (request_count * TOKENS_PER_REQUEST, request_count)

    model.on("TWO-REQUESTS", ToolCall("team"))
    machine.apply(*build_team(request_count=4))
    machine.send("agent", "TWO-REQUESTS")
    wait_for_spend(2)
    restart(machine, "agent")
    assert run_turn(machine, "agent", "TURN-3").has_user_text("TWO-REQUESTS")
    wait_for_spend(3)
    assert machine.get_condition(GROUP, "BudgetExceeded", "group").get("status") != "True"
    run_turn(machine, "agent", "TURN-4")
    wait_for_spend(4)
    if (runtime, runner) == ("claude", "headless"):
        # This model costs $3 per million input tokens and $15 per million output tokens.
        assert get_spend()["usd"] == pytest.approx(4 * (3 * INPUT_TOKENS + 15 * OUTPUT_TOKENS) / 1e6)

    machine.wait_condition(GROUP, "BudgetExceeded", kind="group")
    message_id = machine.send("agent", "OVER-BUDGET")
    machine.run("controller", "stop")
    machine.run("controller", "start")
    assert_consistently(lambda: machine.get_message(message_id)["delivery"] == "queued", "the message is queued")
    wait_for_spend(4)
    machine.apply(*build_team(request_count=100))
    model.wait("OVER-BUDGET")
    wait_for_spend(5)
