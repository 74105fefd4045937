# Shell scripts in place of agents. Each waits for castctl to type a line, and then reads its inbox.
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
  command:
    - sh
    - -fc
    - |
      while read -r note; do
        castctl inbox -o tsv | while read -r id from text; do
          case $from in
            user)
              count=0 flags=
              for word in $text; do
                count=$((count + 1))
                flags="$flags --depends-on word-$id-$count"
                castctl task create --actor worker --name "word-$id-$count" -- "$word"
              done
              castctl task create --actor reviewer --name "review-$id" $flags "Join the words"
              ;;
            reviewer)
              # "Your Task review-ID has succeeded", and the result on the next line.
              set -- $text
              castctl send user --reply-to "${3#review-}" -- "Done: ${text##*\\n}"
              ;;
          esac
        done
      done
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
      command:
        - sh
        - -c
        - |
          while read -r note; do
            castctl inbox -o tsv | while read -r id from text; do
              # "Task NAME: ...", and the prompt on the next line.
              name=${text%%:*}
              sleep 1
              printf %s "${text##*\\n}" | tr a-z A-Z | castctl task complete "${name#Task }" --result -
            done
          done
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: reviewer}
spec:
  role: Join the results of the Task's dependencies, and approve them.
  reportsTo: lead
  command:
    - sh
    - -c
    - |
      while read -r note; do
        castctl inbox -o tsv | while read -r id from text; do
          printf '%b\n' "$text" | while read -r line; do
            case $line in "Result of Task"*) printf '%s ' "${line#*: }" | tr -d '"' ;; esac
          done | { cat; printf '(approved)'; } | castctl task complete --result -
        done
      done
