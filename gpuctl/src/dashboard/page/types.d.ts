// What the program sends, as the files in ../model, ../workload.rs and ../accounts.rs write it.

type Access = "loading" | "all" | "namespace" | "forbidden" | "unserved";

interface Status {
  server: string;
  namespace: string;
  lost: { since: string; cause: string } | null;
  /** By each kind's plural. */
  kinds: Record<string, Access>;
  failures: Record<string, string>;
  levels: string[];
  /** Null without a Prometheus. */
  realUse: { isMeasured: boolean; problem: string | null; idleBelow: number; idleFor: number } | null;
}

interface Holding {
  /** A key of the workloads. Null for another scheduler's pod. */
  workload: string | null;
  namespace: string;
  pod: string | null;
  cards: number;
  /** How many of those are idle, and for what part of the time they are busy, if they are measured. */
  idle?: number;
  busy?: number;
}

interface GpuNode {
  name: string;
  type: string | null;
  /** Its domain at each of the status's levels. */
  domains: (string | null)[];
  cards: number;
  used: number;
  free: number;
  hasSlices: boolean;
  problem: string | null;
  troubles: { state: string; cause: string }[];
  holdings: Holding[];
}

interface Queue {
  name: string;
  parent: string | null;
  guarantee: number;
  limit: number | null;
  guarantees: Record<string, string>;
  limits: Record<string, string>;
  weight: number;
  isSuspended: boolean;
  status: {
    used: number;
    borrowed: number;
    fairShare: number | null;
    usage: Record<string, string>;
    running: number;
    waiting: number;
    message: string;
  } | null;
  recent: [time: number, used: number, borrowed: number][];
}

interface Workload {
  namespace: string;
  name: string;
  state: "Running" | "Starting" | "Waiting" | "Suspended" | "Succeeded" | "Failed";
  waits?: true;
  queue?: string;
  user?: string;
  workers: number;
  gpus: number;
  share?: string;
  reason?: string;
  message: string;
  created: number;
  reservation?: { nodes: Record<string, number>; preempts: boolean };
  sweep?: string;
  isSweep?: true;
  /** The page adds this: the table's revision when this row came, or 0 once it has been replaced or removed. */
  revision: number;
}

interface Changes {
  version: number;
  isWhole: boolean;
  changes: (
    | ["status", string, Status]
    | ["nodes", string, GpuNode | null]
    | ["queues", string, Queue | null]
    | ["workloads", string, Workload | null]
  )[];
}

interface Pod {
  name: string;
  node: string | null;
  state: string;
  attempt: number | null;
  rank: number | null;
  role: string | null;
}

interface Detail {
  attempts: { number: number; start: string | null; end: string | null; nodes: string; outcome: string }[];
  pods: Pod[];
  /** Null if the user may not list them. */
  events: { time: string | null; type: string | null; reason: string | null; message: string | null }[] | null;
  job?: {
    roles: [name: string, workers: string, gpus: string, types: string, image: string][];
    command: string | null;
    priority: number;
    timeLimit: string | null;
    restarts: number;
    maxRestarts: number;
    preemptions: number;
    after: string[];
    lastFailure: { attempt: number; rank: number; node: string; message: string } | null;
  };
}

interface Why {
  isWaiting: boolean;
  queue: string | null;
  place: number | null;
  placeInNamespace: number | null;
  expectedStart: string | null;
  reserved: boolean;
  remedies: { change: string; preempts: string[] }[] | null;
  advice: string | null;
  note: string | null;
}

interface Log {
  containers: string[];
  container: string | null;
  text: string;
  isCut: boolean;
  problem: string | null;
}

interface Hours {
  start: number;
  length: number;
  queues: Record<string, { guaranteed: number[]; borrowed: number[] }>;
}

interface Figures {
  gpuHours: number;
  guaranteedGpuHours: number;
  borrowedGpuHours: number;
  preemptedGpuHours: number;
  failedGpuHours: number;
  starts: number;
  meanWaitSeconds: number | null;
  cost?: number;
  lostCost?: number;
  /** These come from a Prometheus. Null if none of the hours is measured. */
  busyGpuHours?: number | null;
  idleGpuHours?: number | null;
  notMeasuredGpuHours?: number;
  busyPercent?: number | null;
  idleCost?: number | null;
}

type Grouping = "queue" | "namespace" | "user" | "type" | "day" | "month";
type Row = Figures & Partial<Record<Grouping, string>>;

interface Accounts {
  report: { since: string; until: string; countedUntil: string | null; by: Grouping[]; rows: Row[]; total: Figures };
  daily: [day: string, name: string, gpuHours: number][];
  usualPrices: string[];
  priceProblem: string | null;
  realUseProblem: string | null;
}

/** One of the page's views. */
interface View {
  element: HTMLElement;
  /** Shows what the link and the store hold now, and returns the title. It is called at least once a second. */
  update(): string;
}
