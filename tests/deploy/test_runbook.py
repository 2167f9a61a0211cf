import os
import re
import shlex
import subprocess

from tests.support.runbook import shell_lines
from tests.support.shop import ENVIRONMENT, Shop

# In place of a cluster: run what follows `--` here, if it was meant for the worker.
KUBECTL = 'kubectl() { test "${*:1:5}" = "exec -n prod deploy/recommender-driftmon-worker --" && command "${@:6}"; }'


def test_the_runbooks_driftmon_commands_work_against_a_live_daemon(kafka, tmp_path):
    lines = shell_lines()
    preamble = [KUBECTL, *(line for line in lines if re.match(r"NS=|\w+\(\)", line))]
    commands = [line for line in dict.fromkeys(lines) if line.startswith(("driftmon ", "kubectl exec"))]
    assert commands[0].startswith("kubectl exec")
    assert len(commands) >= 15

    shop = Shop(tmp_path, kafka)
    shop.send(6000)
    with shop.watcher() as watcher, shop.worker() as worker:
        watcher.until(lambda status: status["state"] == "healthy")

        def propose():
            shop.run("fit", "corpus/rows.parquet")

        def leave_a_job_with_no_worker():
            worker.stop()
            shop.run("refit", "--reason", "never taken")

        # What the alert would have found, by the reason that its command gives.
        arrange = {"reviewed": propose, "fitted on an outage": propose, "stuck": leave_a_job_with_no_worker}
        commands.sort(key=lambda command: "stuck" in command)
        reasons = []
        for command in commands:
            words = shlex.split(command)
            reason = words[words.index("--reason") + 1] if "--reason" in words and "--dry-run" not in words else None
            if reason in arrange:
                arrange[reason]()
            script = ["bash", "-c", "\n".join([*preamble, command])]
            done = subprocess.run(script, cwd=tmp_path, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
            assert done.stdout, command
            if "$(pinned)" in command:  # no automatic refit has run, so there is nothing to record
                assert f"{shop.json('status')['version']} is pinned and accepted already" in done.stdout
            elif reason:
                reasons.append(reason)

        assert set(reasons) <= {entry["reason"] for entry in shop.json_lines("history")}
        pinned = shop.json("status")
        assert (pinned["job"], pinned["candidate"]) == (None, None)
        assert pinned["version"] != "v1"
        watcher.until(lambda status: status["version"] == pinned["version"])
