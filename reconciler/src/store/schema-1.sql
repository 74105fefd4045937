-- Counts commits to the desired state.
CREATE TABLE revision (number INTEGER NOT NULL) STRICT;
INSERT INTO revision VALUES (0);

CREATE TABLE objects (
    namespace TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL,
    PRIMARY KEY (namespace, kind, name)
) STRICT;

CREATE TABLE environments (namespace TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;

-- The status is null once a deleted actor's processes are confirmed gone. Its record stays until it is purged.
CREATE TABLE actors (
    namespace TEXT NOT NULL, name TEXT NOT NULL, status TEXT, record TEXT NOT NULL,
    PRIMARY KEY (namespace, name)
) STRICT;

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
    at INTEGER NOT NULL, warning INTEGER NOT NULL, reason TEXT NOT NULL, message TEXT NOT NULL
) STRICT;

-- The token is the sender's own name for a send, so that a repeat after a lost answer stores nothing.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, token TEXT NOT NULL UNIQUE, reply_to INTEGER, body TEXT NOT NULL
) STRICT;

-- One row for each recipient of a message. Times are microseconds since 1970.
CREATE TABLE deliveries (
    message INTEGER NOT NULL REFERENCES messages, recipient TEXT NOT NULL, namespace TEXT NOT NULL, sender TEXT NOT NULL,
    mail INTEGER NOT NULL, state TEXT NOT NULL, detail TEXT, stored_at INTEGER NOT NULL, pushed_at INTEGER,
    delivered_at INTEGER, read_at INTEGER, answered_by INTEGER,
    PRIMARY KEY (message, recipient)
) STRICT, WITHOUT ROWID;
CREATE INDEX unread ON deliveries (namespace, recipient, message) WHERE read_at IS NULL;
CREATE INDEX waiting ON deliveries (namespace, recipient, mail, state, message) WHERE read_at IS NULL;
CREATE INDEX pairs ON deliveries (namespace, sender, recipient, message, stored_at);

CREATE TABLE usage (
    day TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, tokens INTEGER NOT NULL, usd REAL NOT NULL,
    PRIMARY KEY (day, namespace, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE history (
    namespace TEXT NOT NULL, number INTEGER NOT NULL, at INTEGER NOT NULL, provenance TEXT NOT NULL, objects TEXT NOT NULL,
    PRIMARY KEY (namespace, number)
) STRICT;

CREATE TABLE sources (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
