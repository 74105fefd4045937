# castctl itself runs in place of each agent. examples/scripts has the same team as shell scripts.
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: demo, labels: {castctl.dev/example: demo}}
spec:
  workspace: .
  foreman: lead
  defaults: {runtime: custom}
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: lead}
spec:
  role: Make a Task of each word, have the results reviewed, and report.
  command: [castctl, demo, --agent, lead]
---
apiVersion: castctl.dev/v1
kind: ActorSet
metadata: {name: worker}
spec:
  autoscale: {minReplicas: 0, maxReplicas: 3}
  template:
    spec:
      role: Write the word in capitals.
      reportsTo: lead
      idleTimeoutSeconds: 30
      command: [castctl, demo, --agent, worker]
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: reviewer}
spec:
  role: Join the results of the Task's dependencies, and approve them.
  reportsTo: lead
  command: [castctl, demo, --agent, reviewer]
