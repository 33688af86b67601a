//! What a cell's values send to branchstat's kernel, and what they print without it.

use std::io::Cursor;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use branchstat::prelude::*;
use branchstat_base::notebook::{Bundle, Inbox, Kernel, Message};
use branchstat_base::settings::KERNEL;

use crate::support::Outcome;

const IS_CELL: &str = "IS_CELL";

/// Starts this test again, as the process that runs a cell.
fn cell_process() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command.env(IS_CELL, "1").stdout(Stdio::piped());
    command
}

/// Plays the kernel for `cell`. In the cell's own process it gives `None`.
fn messages_of(cell: fn() -> Outcome) -> Option<Vec<Message>> {
    let end = Message::Report(Vec::new());
    if let Some(kernel) = Kernel::of_process() {
        let outcome = std::panic::catch_unwind(cell);
        kernel.send(&end);
        outcome.unwrap().unwrap();
        return None;
    }
    let inbox = Inbox::open().unwrap();
    let mut child = cell_process()
        .env(KERNEL.0, inbox.folder())
        .spawn()
        .unwrap();
    let all = std::iter::repeat_with(|| inbox.receive().unwrap().0);
    let messages = all.take_while(|message| *message != end).collect();
    assert!(child.wait().unwrap().success());
    Some(messages)
}

fn bundle(message: &Message) -> &Bundle {
    match message {
        Message::Display(bundle) => bundle,
        other => panic!("{other:?} is no output"),
    }
}

fn table() -> DataFrame {
    df!("n" => [1, 10, 100], "time" => [0.5, 2.0, 9.0]).unwrap()
}

const TABLE: &str = "  n  time\n  1   0.5\n 10     2\n100     9";

fn figure(title: &str) -> Figure {
    let figure = Figure::lines(&table(), "n", &["time"]).unwrap();
    figure.title(title)
}

#[test]
fn each_table_and_figure_is_an_output_in_every_form() {
    let Some(messages) = messages_of(|| {
        table().show()?;
        vec![figure("first"), figure("second").size(400, 300)].evcxr_display();
        Ok(())
    }) else {
        return;
    };
    let [table, first, second] = Vec::from_iter(messages.iter().map(bundle))[..] else {
        panic!("{} outputs", messages.len());
    };
    assert_eq!(Vec::from_iter(table.keys()), ["text/html", "text/plain"]);
    assert_eq!(table["text/plain"], TABLE);
    assert!(table["text/html"].starts_with("<table>"));
    for (figure, title, width) in [(first, "first", 860), (second, "second", 400)] {
        assert_eq!(figure.len(), 3);
        assert_eq!(figure["text/plain"], title);
        assert!(figure["image/svg+xml"].contains(title));
        let png = BASE64_STANDARD.decode(&figure["image/png"]).unwrap();
        assert!(png.len() < 30_000, "{}", png.len());
        let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        assert_eq!(reader.next_frame(&mut pixels).unwrap().width, width);
        let blue = [0x00, 0x72, 0xb2];
        assert!(pixels.as_chunks().0.contains(&blue));
    }
}

#[test]
fn a_value_shows_however_it_is_held() {
    /// Unlike a method call, this does not look through references.
    fn end_cell(value: impl NotebookDisplay) {
        NotebookDisplay::evcxr_display(&value);
    }

    let Some(messages) = messages_of(|| {
        let a = || figure("a");
        end_cell((&a(), &mut a(), Box::new(a())));
        end_cell((Rc::new(a()), Arc::new(a()), Some(a())));
        end_cell(([a(), a()], &vec![a()][..], Ok::<_, Error>(a())));
        end_cell(vec![("name".to_owned(), a())]);
        end_cell((Vec::<Figure>::new(), None::<Figure>));
        Ok(())
    }) else {
        return;
    };
    let texts = messages.iter().map(|it| bundle(it)["text/plain"].as_str());
    assert_eq!(String::from_iter(texts), "a".repeat(11) + "[]None");
}

#[test]
fn what_cannot_be_shown_fails_the_cell() {
    let Some(messages) = messages_of(|| {
        Err::<DataFrame, _>("no table").evcxr_display();
        figure("tiny").size(1, 1).evcxr_display();
        table().lazy().select([col("absent")]).evcxr_display();
        assert!(figure("tiny").size(1, 1).show().is_err());
        Ok(())
    }) else {
        return;
    };
    assert_eq!(messages.len(), 3);
    for (message, cause) in messages.iter().zip(["no table", "1 by 1", "absent"]) {
        let is_failure = matches!(message, Message::Failure(text) if text.contains(cause));
        assert!(is_failure, "{message:?}");
    }
}

#[test]
fn a_program_gets_text_and_stock_evcxr_a_block() -> Outcome {
    if std::env::var_os(IS_CELL).is_some() {
        (table(), figure("Times")).show()?;
        figure("Last").evcxr_display();
        return Ok(());
    }
    let printed = String::from_utf8(cell_process().output()?.stdout).unwrap();
    let start = format!("{TABLE}\nTimes\nEVCXR_BEGIN_CONTENT image/svg+xml\n<svg ");
    assert!(printed.contains(&start), "{printed}");
    assert!(printed.contains("</svg> \nEVCXR_END_CONTENT\n"));
    Ok(())
}
