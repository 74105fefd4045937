-- A store as format 1 wrote it. Every later version must open it, so it is never edited.
BEGIN TRANSACTION;
CREATE TABLE actors (
    namespace TEXT NOT NULL, name TEXT NOT NULL, status TEXT, record TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;
INSERT INTO "actors" VALUES('web','resting','{"observedGeneration":1,"restarts":0,"activity":"unknown","conditions":[{"type":"Ready","status":"False","reason":"Suspended","message":"it is suspended","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"Reconciling","status":"False","reason":"Suspended","message":"","lastTransitionTime":"2027-01-02T16:18:34.881838243Z","observedGeneration":1},{"type":"Stalled","status":"False","reason":"Suspended","message":"","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"RuntimeAvailable","status":"True","reason":"Found","message":"/home/owner/team/agent","lastTransitionTime":"2027-01-02T16:18:34.881838243Z","observedGeneration":1},{"type":"McpReady","status":"Unknown","reason":"NoHandshake","message":"this launch has not connected to the mailbox","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"BudgetExceeded","status":"False","reason":"DailyBudget","message":"","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"Unmetered","status":"True","reason":"NotReported","message":"its tokens and cost may not count against the budget","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1}]}','{"launch":null,"exit":null,"restarts":0,"failures":0,"restart_requested":null,"pending_since":null,"update_began":null,"stopping":false,"purge":false,"session":null,"earlier":[],"new_session":false,"limited_until":null}');
INSERT INTO "actors" VALUES('web','lead','{"observedGeneration":1,"pid":13,"restarts":0,"activity":"idle","sessionId":"a8497ad9-9027-46a2-b86e-2c3d61eebc6f","startedAt":"2027-01-02T16:18:34.906959006Z","conditions":[{"type":"Ready","status":"True","reason":"Running","message":"it runs the current spec","lastTransitionTime":"2027-01-02T16:18:35.11338395Z","observedGeneration":1},{"type":"Reconciling","status":"False","reason":"Running","message":"","lastTransitionTime":"2027-01-02T16:18:35.11338395Z","observedGeneration":1},{"type":"Stalled","status":"False","reason":"Running","message":"","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"RuntimeAvailable","status":"True","reason":"Found","message":"/home/owner/team/agent","lastTransitionTime":"2027-01-02T16:18:34.881838243Z","observedGeneration":1},{"type":"McpReady","status":"Unknown","reason":"NoHandshake","message":"this launch has not connected to the mailbox","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"SessionResumed","status":"False","reason":"NoSavedSession","message":"it has no earlier conversation","lastTransitionTime":"2027-01-02T16:18:34.913138428Z","observedGeneration":1},{"type":"BudgetExceeded","status":"False","reason":"DailyBudget","message":"","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1},{"type":"Unmetered","status":"True","reason":"NotReported","message":"its tokens and cost may not count against the budget","lastTransitionTime":"2027-01-02T16:18:34.879576745Z","observedGeneration":1}]}','{"launch":{"id":"a8497ad9-9027-46a2-b86e-2c3d61eebc6f","spec":{"runtime":{"builtin":null,"binary":"/home/owner/team/agent","managedVersion":null,"injections":[]},"runner":"pty","command":[],"args":[],"workdir":"/home/owner/team","isolation":"shared","trustWorkspace":false,"model":null,"effort":null,"permissionMode":"auto","role":"Review everything.","env":{},"secretEnv":{"TOKEN":{"fromEnv":"TOKEN"}},"mcpServers":{},"hooks":[],"subagents":[],"skills":{}},"secrets":{"TOKEN":"664a5734628cf92dba4fd9b3033c4762"},"entries":[],"stop_grace_seconds":10,"agent":{"pid":13,"started":771255,"boot":2848677328},"ended":false,"missed_entry":false,"second_try":false,"fresh":{"reason":"NoSavedSession","message":"it has no earlier conversation"},"reported":0,"booked":{"tokens":0,"usd":0.0},"compacted_for":null},"exit":null,"restarts":0,"failures":0,"restart_requested":null,"pending_since":null,"update_began":null,"stopping":false,"purge":false,"session":{"id":"a8497ad9-9027-46a2-b86e-2c3d61eebc6f","cli":"/home/owner/team/agent","workdir":"/home/owner/team","isolation":"shared","folder":"","role":"e418cd456e417896","began":"2027-01-02T16:18:34.881838243Z","used":true,"rejected":false,"total_usd":0.0},"earlier":[],"new_session":false,"limited_until":null}');
CREATE TABLE deliveries (
    message INTEGER NOT NULL REFERENCES messages, recipient TEXT NOT NULL, namespace TEXT NOT NULL, sender TEXT NOT NULL,
    mail INTEGER NOT NULL, state TEXT NOT NULL, detail TEXT, stored_at INTEGER NOT NULL, pushed_at INTEGER,
    delivered_at INTEGER, read_at INTEGER, answered_by INTEGER,
    PRIMARY KEY (message, recipient)
) STRICT, WITHOUT ROWID;
INSERT INTO "deliveries" VALUES(1,'lead','web','user',0,'accepted',NULL,1798906715768548,NULL,1798906715793193,1798906715806742,NULL);
INSERT INTO "deliveries" VALUES(2,'user','web','lead',0,'queued',NULL,1798906715850581,NULL,NULL,NULL,NULL);
INSERT INTO "deliveries" VALUES(3,'resting','web','user',1,'queued',NULL,1798906716604162,NULL,NULL,NULL,NULL);
CREATE TABLE environments (namespace TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "environments" VALUES('web','{"basics":{"HOME":"/home/owner","LANG":"C.UTF-8","PATH":"/usr/bin:/bin","USER":"owner"},"digests":{"TOKEN":"664a5734628cf92dba4fd9b3033c4762"}}');
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
    at INTEGER NOT NULL, warning INTEGER NOT NULL, reason TEXT NOT NULL, message TEXT NOT NULL
) STRICT;
INSERT INTO "events" VALUES(1,'web','group','web',1798906714866233,0,'Created','it was applied');
INSERT INTO "events" VALUES(2,'web','runtime','own',1798906714866356,0,'Created','it was applied');
INSERT INTO "events" VALUES(3,'web','actor','lead',1798906714866420,0,'Created','it was applied');
INSERT INTO "events" VALUES(4,'web','actor','resting',1798906714866484,0,'Created','it was applied');
INSERT INTO "events" VALUES(5,'web','actor','lead',1798906714881970,0,'Launching','not running');
INSERT INTO "events" VALUES(6,'web','actor','resting',1798906714882006,0,'Suspended','it is suspended');
INSERT INTO "events" VALUES(7,'web','actor','lead',1798906715113592,0,'Running','it runs the current spec');
CREATE TABLE history (
    namespace TEXT NOT NULL, number INTEGER NOT NULL, at INTEGER NOT NULL, provenance TEXT NOT NULL, objects TEXT NOT NULL,
    PRIMARY KEY (namespace, number)
) STRICT;
INSERT INTO "history" VALUES('web',1,1798906714865722,'{"by":"owner","cause":"/home/owner/team"}','[{"metadata":{"name":"web","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Group","spec":{"workspace":"/home/owner/team","defaults":{"runtime":"own"},"budget":{"dailyTokens":1000}},"origin":"/home/owner/team/team.yaml","source":"team"},{"metadata":{"name":"own","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Runtime","spec":{"binary":"/home/owner/team/agent","terminal":{"reportsStatus":true},"session":{"new":{"args":["--new","{{ session }}"]},"resume":{"args":["--resume","{{ session }}"]}}},"origin":"/home/owner/team/team.yaml","source":"team"},{"metadata":{"name":"lead","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Actor","spec":{"roleFiles":["/home/owner/team/role.md"],"secretEnv":{"TOKEN":{"fromEnv":"TOKEN"}}},"files":{"/home/owner/team/role.md":{"text":"Review everything.\n"}},"origin":"/home/owner/team/team.yaml","source":"team"},{"metadata":{"name":"resting","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Actor","spec":{"suspend":true},"origin":"/home/owner/team/team.yaml","source":"team"}]');
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT NOT NULL UNIQUE, reply_to INTEGER, body TEXT NOT NULL
) STRICT;
INSERT INTO "messages" VALUES(1,'dcf7ea74-1a42-46d0-8ffb-84d49f4caffa',NULL,'a question');
INSERT INTO "messages" VALUES(2,'3fec0cfc-f4f0-4202-8a96-621947e70586',NULL,'an answer');
INSERT INTO "messages" VALUES(3,'9a73ecae-a1b0-40d3-8423-bd75ac96928d',NULL,'for later');
CREATE TABLE objects (
    namespace TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (namespace, kind, name)
) STRICT;
INSERT INTO "objects" VALUES('web','group','web','{"metadata":{"name":"web","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Group","spec":{"workspace":"/home/owner/team","defaults":{"runtime":"own"},"budget":{"dailyTokens":1000}},"origin":"/home/owner/team/team.yaml","source":"team"}');
INSERT INTO "objects" VALUES('web','runtime','own','{"metadata":{"name":"own","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Runtime","spec":{"binary":"/home/owner/team/agent","terminal":{"reportsStatus":true},"session":{"new":{"args":["--new","{{ session }}"]},"resume":{"args":["--resume","{{ session }}"]}}},"origin":"/home/owner/team/team.yaml","source":"team"}');
INSERT INTO "objects" VALUES('web','actor','lead','{"metadata":{"name":"lead","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Actor","spec":{"roleFiles":["/home/owner/team/role.md"],"secretEnv":{"TOKEN":{"fromEnv":"TOKEN"}}},"files":{"/home/owner/team/role.md":{"text":"Review everything.\n"}},"origin":"/home/owner/team/team.yaml","source":"team"}');
INSERT INTO "objects" VALUES('web','actor','resting','{"metadata":{"name":"resting","namespace":"web","generation":1,"creationTimestamp":"2027-01-02T16:18:34.731880133Z"},"kind":"Actor","spec":{"suspend":true},"origin":"/home/owner/team/team.yaml","source":"team"}');
CREATE TABLE revision (number INTEGER NOT NULL) STRICT;
INSERT INTO "revision" VALUES(1);
CREATE TABLE sources (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
INSERT INTO "sources" VALUES('team','{"name":"team","location":"/home/owner/team","isGit":false,"ref":null,"path":".","intervalSeconds":null,"workspace":null,"namespace":null,"requireSigned":false,"suspend":false,"basics":{"HOME":"/home/owner","LANG":"C.UTF-8","PATH":"/usr/bin:/bin","USER":"owner"},"status":{"revision":null,"failure":null,"since":"2027-01-02T16:18:34.90416534Z"}}');
CREATE TABLE usage (
    day TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, tokens INTEGER NOT NULL, usd REAL NOT NULL,
    PRIMARY KEY (day, namespace, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX unread ON deliveries (namespace, recipient, message) WHERE read_at IS NULL;
CREATE INDEX waiting ON deliveries (namespace, recipient, mail, state, message) WHERE read_at IS NULL;
CREATE INDEX pairs ON deliveries (namespace, sender, recipient, message, stored_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',7);
INSERT INTO "sqlite_sequence" VALUES('messages',3);
COMMIT;
PRAGMA user_version = 1;
