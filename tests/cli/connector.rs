//! The HTTP server of an external actor.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::*;

/// Calls `wait_next_turn` at `url` with the extra `headers`, and returns the whole response.
fn post_request(url: &str, headers: &str) -> String {
    let (address, path) = url.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "wait_next_turn"}});
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let request = format!(
        "POST /{path} HTTP/1.1\r\nHost: tunnel.example.com\r\nConnection: close\r\n{headers}\
         Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.to_string().len()
    );
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn the_connector_serves_a_tunnel_and_refuses_a_web_page() {
    let sandbox = Sandbox::with(&Team::of_one("runtime: web_model"));
    let url = sandbox.run_ok("connector ann");
    sandbox.send("ann", "first task");
    assert_contains(post_request(&url, ""), "first task");
    for origin in ["https://example.com", "null", "http://tunnel.example.com", "http://localhost:1"] {
        let response = post_request(&url, &format!("Origin: {origin}\r\n"));
        assert!(response.starts_with("HTTP/1.1 403"), "{origin}: {response}");
    }
}
