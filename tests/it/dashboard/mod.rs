//! `dashboard` and `runs`.

mod browser;
mod history;
mod pages;
mod rules;
mod switch;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;
use std::sync::{Mutex, mpsc};

use crate::support::{self, Ended, Project, Reply, Server};

pub struct Dashboard {
    child: Option<Child>,
    /// Address and port.
    host: String,
}

#[derive(Debug)]
pub struct Answer {
    status: u16,
    head: String,
    pub body: String,
}

impl Dashboard {
    pub fn start(project: &Project) -> Self {
        Self::with(project, &[])
    }

    fn with(project: &Project, flags: &[&str]) -> Self {
        let mut child = project.command(&[&["dashboard", "--port", "0"], flags].concat()).spawn();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let Some(host) = line.split(' ').find_map(|word| word.strip_prefix("http://")) else {
            panic!("{}", Ended::from(child));
        };
        Self { host: host.to_owned(), child: Some(child) }
    }

    fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    /// `headers` are whole lines, with `Host` among them if it is wanted.
    fn send(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let headers = [headers, &["Content-Type: application/x-www-form-urlencoded"]].concat();
        exchange(&self.host, line, &headers, body)
    }

    fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), &[&format!("Host: {}", self.host)], "")
    }

    fn post(&self, path: &str, form: &str) -> Answer {
        self.send(&format!("POST {path}"), &[&format!("Host: {}", self.host), &format!("Origin: {}", self.url())], form)
    }

    /// The page, once nothing more is on its way to it.
    pub fn settled(&self, path: &str) -> Answer {
        let mut page = None;
        support::wait_until("the page settles", || {
            let body = &page.insert(self.get(path)).body;
            !body.contains("http-equiv=\"refresh\"") && !body.contains("Asking origin")
        });
        page.unwrap()
    }

    fn terminate(mut self) -> Ended {
        let child = self.child.take().unwrap();
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::TERM).unwrap();
        child.into()
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// One request, exactly as given. A chunked body keeps its framing.
fn exchange(address: &str, line: &str, headers: &[&str], body: &str) -> Answer {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let request =
        format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let mut answer = Answer { status: head[9..12].parse().unwrap(), head, body: String::new() };
    let length = answer.header("content-length").map_or(u64::MAX, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut answer.body).unwrap();
    answer
}

impl Answer {
    fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    fn shows(self, text: &str) -> Self {
        assert!(self.body.contains(text), "expected {text:?} in {}", self.body);
        self
    }

    #[track_caller]
    fn lacks(self, text: &str) -> Self {
        assert!(!self.body.contains(text), "did not expect {text:?} in {}", self.body);
        self
    }
}

fn latest_id(project: &Project) -> String {
    project.record()["id"].as_str().unwrap().to_owned()
}

/// A skill `slow`, which makes one request and then waits in a second until the gate opens.
struct Gate {
    server: Server,
    open: mpsc::Sender<()>,
}

impl Gate {
    fn new(project: &Project) -> Self {
        let (open, opened) = mpsc::channel();
        let opened = Mutex::new(opened);
        let server = Server::start(move |request| {
            if request.path() == "/wait" {
                let _ = opened.lock().unwrap().recv();
            }
            Reply::ok("")
        });
        project.config(&format!("hosts:\n{}", server.hosts(&["gate.test"])));
        let bash = "curl -s https://gate.test/first\ncurl -s https://gate.test/wait\necho \"# Done with $var\"";
        project.script("slow", "egress: gate.test", bash);
        Self { server, open }
    }

    fn wait_for_the_run(&self) {
        support::wait_until("the run reaches the gate", || self.server.received().len() == 2);
    }
}

/// Each way that Markdown has to load or run something, aimed at `url`.
fn hostile_output(url: &str) -> String {
    format!(
        "# Report\n\n<script>document.title = 'taken'; fetch('{url}/script')</script>\n\n\
         Inline <img src=\"{url}/raw\" onerror=\"document.title = 'taken'\"> and <b>bold</b>.\n\n\
         <meta http-equiv=\"refresh\" content=\"0; url={url}/refresh\">\n\n<link rel=\"stylesheet\" href=\"{url}/css\">\n\n\
         <iframe src=\"{url}/frame\"></iframe><form action=\"/enabled\" method=\"post\"><button>x</button></form>\n\n\
         ![pixel]({url}/image) [![nested]({url}/nested)](JaVaScRiPt:alert(1)) ![by reference][r]\n\n[r]: {url}/reference\n\n\
         [one](javascript:alert(1)) [two](java&#9;script:alert(1)) <javascript:alert(1)> [three](data:text/html,x)\n\
         [four](/runs) [five](//other.test/) [fine](https://docs.test/a?b=\"onmouseover=\"x)\n\n\
         ```skip\tbar\n</code></pre></div><!--rows-->\n```\n\n| a |\n| -: |\n| **strong** |\n"
    )
}
