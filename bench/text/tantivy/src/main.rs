//! The tantivy side of the text benchmark. It reads one command a line, with tabs between the
//! words, and answers each with a line of numbers. It times itself.
//!
//!     index DIR FILE    a new index of one segment; answers seconds, and the text field's bytes
//!     rewrite FILE N    replaces rows, N to a commit; answers the number of segments
//!     time KIND FILE    the top 10 of each line, once; answers seconds
//!     find KIND K TEXT  answers the ids of the top K
//!
//! A line of a file of rows is an id, a tab and a text. KIND is any, all or phrase.

use std::error::Error;
use std::hint::black_box;
use std::io::BufRead;
use std::time::Instant;
use std::{fs, io};

use tantivy::collector::TopDocs;
use tantivy::columnar::Column;
use tantivy::query::{BooleanQuery, Occur, PhraseQuery, Query, TermQuery};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions, FAST, INDEXED};
use tantivy::tokenizer::{AsciiFoldingFilter, Language, LowerCaser, SimpleTokenizer, Stemmer, TextAnalyzer};
use tantivy::{doc, Index, IndexWriter, Searcher, Term};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Enough for the largest run to make one segment, so that none has to be merged.
const WRITER_BYTES: usize = 2 << 30;

struct Peer {
    index: Index,
    id: Field,
    text: Field,
    analyzer: TextAnalyzer,
    searcher: Searcher,
    ids: Vec<Column<u64>>,
}

fn rows(file: &str) -> Result<Vec<(u64, &str)>> {
    file.lines()
        .map(|line| {
            let (id, text) = line.split_once('\t').ok_or("a row has no tab")?;
            Ok((id.parse()?, text))
        })
        .collect()
}

impl Peer {
    fn create(dir: &str) -> Result<Peer> {
        let mut schema = Schema::builder();
        let id = schema.add_u64_field("id", INDEXED | FAST);
        let indexing = TextFieldIndexing::default()
            .set_tokenizer("english")
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let text = schema.add_text_field("text", TextOptions::default().set_indexing_options(indexing));
        let analyzer = TextAnalyzer::builder(SimpleTokenizer::default())
            .filter(LowerCaser)
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(Language::English))
            .build();
        fs::create_dir_all(dir)?;
        let index = Index::create_in_dir(dir, schema.build())?;
        index.tokenizers().register("english", analyzer.clone());
        let searcher = index.reader()?.searcher();
        Ok(Peer { index, id, text, analyzer, searcher, ids: Vec::new() })
    }

    /// Returns the seconds until the rows are durable and merges have ended.
    fn write(&mut self, rows: &[(u64, &str)], per_commit: usize, replace: bool) -> Result<f64> {
        let mut writer: IndexWriter = self.index.writer_with_num_threads(1, WRITER_BYTES)?;
        let start = Instant::now();
        for batch in rows.chunks(per_commit) {
            for &(id, text) in batch {
                if replace {
                    writer.delete_term(Term::from_field_u64(self.id, id));
                }
                writer.add_document(doc!(self.id => id, self.text => text))?;
            }
            writer.commit()?;
        }
        writer.wait_merging_threads()?;
        let seconds = start.elapsed().as_secs_f64();
        self.searcher = self.index.reader()?.searcher();
        let segments = self.searcher.segment_readers().iter();
        self.ids = segments.map(|s| s.fast_fields().u64("id")).collect::<tantivy::Result<_>>()?;
        Ok(seconds)
    }

    fn text_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for segment in self.searcher.space_usage()?.segments() {
            for part in [segment.termdict(), segment.postings(), segment.positions(), segment.fieldnorms()] {
                bytes += part.fields().filter(|f| f.field_name() == "text").map(|f| f.total().get_bytes()).sum::<u64>();
            }
        }
        Ok(bytes)
    }

    fn find(&mut self, kind: &str, k: usize, words: &str) -> Result<Vec<u64>> {
        let mut terms = Vec::new();
        self.analyzer.token_stream(words).process(&mut |t| terms.push(Term::from_field_text(self.text, &t.text)));
        let one = |term| Box::new(TermQuery::new(term, IndexRecordOption::WithFreqs)) as Box<dyn Query>;
        let query: Box<dyn Query> = if terms.len() == 1 {
            one(terms.remove(0))
        } else if kind == "phrase" {
            Box::new(PhraseQuery::new(terms))
        } else {
            let occur = if kind == "all" { Occur::Must } else { Occur::Should };
            Box::new(BooleanQuery::new(terms.into_iter().map(|term| (occur, one(term))).collect()))
        };
        let hits = self.searcher.search(&query, &TopDocs::with_limit(k).order_by_score())?;
        Ok(hits.iter().filter_map(|(_, at)| self.ids[at.segment_ord as usize].first(at.doc_id)).collect())
    }
}

fn answer(peer: &mut Option<Peer>, command: &[&str]) -> Result<String> {
    if let ["index", dir, file] = command {
        let peer = peer.insert(Peer::create(dir)?);
        let seconds = peer.write(&rows(&fs::read_to_string(file)?)?, usize::MAX, false)?;
        return Ok(format!("{seconds} {}", peer.text_bytes()?));
    }
    let peer = peer.as_mut().ok_or("there is no index yet")?;
    match command {
        ["rewrite", file, per_commit] => {
            peer.write(&rows(&fs::read_to_string(file)?)?, per_commit.parse()?, true)?;
            Ok(peer.ids.len().to_string())
        }
        ["time", kind, file] => {
            let queries = fs::read_to_string(file)?;
            let start = Instant::now();
            for words in queries.lines() {
                black_box(peer.find(kind, 10, words)?);
            }
            Ok(start.elapsed().as_secs_f64().to_string())
        }
        ["find", kind, k, words] => {
            let ids = peer.find(kind, k.parse()?, words)?;
            Ok(ids.iter().map(u64::to_string).collect::<Vec<_>>().join(" "))
        }
        _ => Err(format!("unknown command {command:?}").into()),
    }
}

fn main() -> Result<()> {
    let mut peer = None;
    for line in io::stdin().lock().lines() {
        println!("{}", answer(&mut peer, &line?.split('\t').collect::<Vec<_>>())?);
    }
    Ok(())
}
