// Whatever comes from the server is appended as text, never parsed as HTML.

const REFRESH_MS = 1500;
const $ = (id) => document.getElementById(id);
let limits = null;
let uploads = Promise.resolve();

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

async function ask(method, path, body) {
  // Against `location`, which unlike the page's own address never has a password in it.
  const response = await fetch(new URL(path, location.origin + location.pathname), { method, body });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function show({ workspace, project_url, status, queue, job, has_cycle, journal }) {
  $("workspace").textContent = workspace;
  // A Label Studio on the server's own machine is not on ours.
  const href = project_url?.replace("//127.0.0.1:", `//${location.hostname}:`);
  Object.assign($("project"), { href, hidden: !href });
  const { pool, queued, labelled } = status.frames;
  const counts = { Pool: pool, Queued: queued, Labelled: labelled, "New labels": status.new_labels, Round: status.round };
  if (status.partial_frames) counts["Partly labelled"] = status.partial_frames;
  $("counts").replaceChildren(
    ...Object.entries(counts).map(([name, n]) => element("div", element("dt", name), element("dd", n.toLocaleString()))),
  );

  const idle = has_cycle ? "A cycle is about to start." : "No job is running.";
  $("job").textContent = job ? `${job.description}: ${job.done} of ${job.total}` : idle;
  Object.assign($("progress"), { hidden: !job, max: job?.total ?? 1, value: job?.done ?? 0 });
  $("cycle").disabled = has_cycle;

  const rows = queue.map((x) => [x.name, x.score?.toFixed(2), x.cause, x.task_id ? `task ${x.task_id}` : x.split === "train" ? x.state : "reserved"]);
  $("queue").replaceChildren(...rows.map((row) => element("tr", ...row.map((x) => element("td", x ?? "–")))));
  $("journal").replaceChildren(
    ...journal.reverse().map(({ time_s, text, is_problem }) => {
      const item = element("li", element("time", new Date(1000 * time_s).toLocaleTimeString()), text);
      item.classList.toggle("problem", is_problem);
      return item;
    }),
  );
}

let shown = "";
async function refresh() {
  try {
    const state = await ask("GET", "state");
    limits = state.uploads;
    // Only if it has changed, or a selection could not be copied.
    if (shown !== (shown = JSON.stringify(state))) show(state);
  } catch (error) {
    $("job").textContent = `No answer from heal-label serve: ${error.message}`;
    shown = "";
  }
}

/** Each file with the folder that it came in, which becomes its sequence. */
async function* filesIn(entry, folder = "") {
  if (entry.isFile) {
    yield { file: await new Promise(entry.file.bind(entry)), folder };
    return;
  }
  const reader = entry.createReader();
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length; ) {
    for (const inner of batch) yield* filesIn(inner, `${folder} ${entry.name}`.trim());
  }
}

async function upload(sources) {
  let [sent, others] = [0, 0];
  $("refused").replaceChildren();
  for (const source of sources) {
    for await (const { file, folder } of source) {
      if (folder && !limits.suffixes.some((x) => file.name.toLowerCase().endsWith(x))) {
        others++;
        continue;
      }
      $("uploading").textContent = `Uploading ${file.name}, after ${sent} others…`;
      try {
        if (file.size > limits.max_bytes) throw new Error(`over the limit of ${limits.max_bytes / 1e6} MB.`);
        await ask("PUT", ["frames", folder, file.name].filter(Boolean).map(encodeURIComponent).join("/"), file);
        sent++;
      } catch (error) {
        $("refused").append(element("li", error.message.includes(file.name) ? "" : `${file.name}: `, error.message));
      }
    }
  }
  const leftOut = others ? ` Left out, as they are no scans: ${others}. To keep calibration and photos, zip the folder.` : "";
  $("uploading").textContent = `Uploaded ${sent} ${sent === 1 ? "file" : "files"}.${leftOut}`;
}

function uploadInTurn(sources) {
  uploads = uploads.then(() => upload(sources)).catch((error) => $("refused").append(element("li", error.message)));
}

$("files").onchange = ({ target }) => {
  uploadInTurn([[...target.files].map((file) => ({ file }))]);
  target.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
  $("drop").classList.add("over");
};
document.ondragleave = () => $("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.remove("over");
  const items = [...event.dataTransfer.items].filter((x) => x.kind === "file");
  uploadInTurn(items.map((x) => (x.webkitGetAsEntry()?.isDirectory ? filesIn(x.webkitGetAsEntry()) : [{ file: x.getAsFile() }])));
};
$("cycle").onclick = () => ask("POST", "cycle").finally(refresh);

for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
