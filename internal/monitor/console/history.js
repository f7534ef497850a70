// What the page remembers of the statuses that it has seen.

const keptSamples = 120;
const keptCheckpoints = 40;

// A rate is over this many polls, which evens out batches.
const smoothing = 3;

export class History {
  samples = [];
  #checkpoints = new Map();

  add(status) {
    const totals = new Map();
    const add = (name, n) => totals.set(name, (totals.get(name) ?? 0) + n);
    add("read", status.counts.read);
    add("written", status.counts.written);
    for (const stage of status.stages ?? []) {
      stage.operators.forEach((op, i) => add(`received ${stage.id} ${i}`, op.received));
      for (const p of stage.partitions ?? []) {
        add(`topic ${p.topic}`, p.read);
        add(`partition ${p.topic} ${p.partition}`, p.read);
      }
    }
    for (const task of status.tasks ?? []) {
      add(`in ${task.stage}`, task.counts.read + task.received);
      add(`out ${task.stage}`, task.counts.written);
    }
    // Totals leap when an instance comes, goes or takes tasks over.
    const members = (status.tasks ?? []).map((task) => `${task.instance} ${task.role}`).join();
    this.samples = [...this.samples, { at: Date.parse(status.at), totals, members }].slice(-keptSamples);

    for (const instance of status.instances) {
      for (const c of instance.recentCheckpoints ?? []) this.#checkpoints.set(`${instance.id} ${c.id} ${c.time}`, c);
    }
    const byTime = [...this.#checkpoints].sort(([, a], [, b]) => Date.parse(a.time) - Date.parse(b.time));
    this.#checkpoints = new Map(byTime.slice(-keptCheckpoints));
  }

  get checkpoints() {
    return [...this.#checkpoints.values()];
  }

  // rate returns the growth of a total in a second, as of one sample.
  rate(name, index = this.samples.length - 1) {
    const now = this.samples[index];
    const then = this.samples.slice(Math.max(index - smoothing, 0), index).find((s) => s.members === now.members);
    const grown = now.totals.get(name) - then?.totals.get(name);
    return grown > 0 && now.at > then.at ? (grown * 1000) / (now.at - then.at) : 0;
  }
}
