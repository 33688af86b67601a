//! One output of a cell, in each form that a viewer may want.

use base64::prelude::{BASE64_STANDARD, Engine};
use branchstat_base::notebook::Bundle;

use crate::report::html;
use crate::report::text::printout::Printout;
use crate::{Figure, Result};

const HTML: &str = "text/html";
const SVG: &str = "image/svg+xml";

#[expect(unnameable_types, reason = "only this crate makes outputs")]
pub enum Output<'a> {
    Text(&'static str),
    Tables(Tables),
    Figure(&'a Figure),
}

/// Tables that belong together, such as the buffers of a snapshot.
#[expect(unnameable_types, reason = "only this crate makes outputs")]
pub struct Tables(pub(super) Vec<Printout>);

impl Output<'_> {
    pub(super) fn text(&self) -> String {
        match self {
            Self::Text(text) => (*text).to_owned(),
            Self::Tables(Tables(tables)) => {
                let text = |table: &Printout| table.to_string().trim_matches('\n').to_owned();
                Vec::from_iter(tables.iter().map(text)).join("\n\n")
            }
            Self::Figure(figure) => figure.shown_title().replace(char::is_control, " "),
        }
    }

    pub(super) fn bundle(&self) -> Result<Bundle> {
        let mut forms = vec![("text/plain", self.text())];
        match self {
            Self::Text(_) => {}
            Self::Tables(_) => forms.push((HTML, self.html()?)),
            Self::Figure(figure) => {
                // JupyterLab prefers the SVG, but hides it in a notebook that is not trusted.
                let (svg, png) = figure.for_notebook()?;
                forms.extend([(SVG, svg), ("image/png", BASE64_STANDARD.encode(png))]);
            }
        }
        let forms = forms.into_iter();
        Ok(forms.map(|(kind, form)| (kind.to_owned(), form)).collect())
    }

    fn html(&self) -> Result<String> {
        let table = |table: &Printout| match table.heading.as_str() {
            "" => html::printout(table),
            heading => format!("<p>{}</p>", html::element("b", heading)) + &html::printout(table),
        };
        Ok(match self {
            Self::Text(text) => html::element("p", text),
            Self::Tables(Tables(tables)) => tables.iter().map(table).collect(),
            Self::Figure(figure) => image(figure)?,
        })
    }
}

/// The outputs in the protocol of stock evcxr, which shows one block for a cell.
pub(super) fn evcxr_block(outputs: &[Output]) -> Result<String> {
    let (mime_type, content) = match outputs {
        [Output::Figure(figure)] => (SVG, figure.to_svg()?),
        all => (HTML, all.iter().map(Output::html).collect::<Result<_>>()?),
    };
    // The content is one line, so that no name in it can pass for the closing line.
    let content = content.replace('\n', " ");
    Ok(format!(
        "EVCXR_BEGIN_CONTENT {mime_type}\n{content}\nEVCXR_END_CONTENT"
    ))
}

/// A figure as an `img`, since viewers strip SVG out of HTML.
fn image(figure: &Figure) -> Result<String> {
    let svg = BASE64_STANDARD.encode(figure.to_svg()?);
    let title = html_escape::encode_double_quoted_attribute(figure.shown_title());
    Ok(format!(
        r#"<p><img alt="{title}" src="data:{SVG};base64,{svg}"></p>"#
    ))
}
