/** Failures, by whose problem they are. None ever holds a key. */

import type { Letter } from "./native";
import { type Charge, Page } from "./page";

interface Head {
  failure: { kind: string; code: string; message: string; status: number | null; request_id: string | null; charge: Charge; is_free: boolean };
  has_page?: boolean;
  job?: string;
}

/** A failure. Whatever was safe and free to retry has been retried. */
export class SurefetchError extends Error {
  readonly kind: string;
  readonly code: string;
  readonly status: number | null;
  readonly requestId: string | null;
  readonly charge: Charge;
  readonly isFree: boolean;
  /** The site's error page, or the page that failed the check. */
  readonly page: Page | null;
  /** Where the job is kept, if it is a job that has stopped. */
  readonly job: string | null;

  constructor(letter: Letter) {
    const { failure, has_page: hasPage, job } = JSON.parse(letter.head) as Head;
    super(failure.message);
    this.name = new.target.name;
    this.kind = failure.kind;
    this.code = failure.code;
    this.status = failure.status;
    this.requestId = failure.request_id;
    this.charge = failure.charge;
    this.isFree = failure.is_free;
    this.page = hasPage ? new Page(letter) : null;
    this.job = job ?? null;
  }
}

/** The key, the balance or a ban. Every later request would fail too. */
export class AccountError extends SurefetchError {}
/** The request, the list or an option must change. */
export class RequestError extends SurefetchError {}
/** This URL or its site: a 404, a challenge or an empty shell. */
export class TargetError extends SurefetchError {}
/** The provider's side. */
export class ServiceError extends SurefetchError {}
/** No connection could be made, and nothing was charged. */
export class NetworkError extends SurefetchError {}
/** It was sent and perhaps charged, but no whole answer came. Sending it again could pay twice. */
export class UnconfirmedError extends SurefetchError {}
/** Your own spend cap or deadline, or a host that is paused. */
export class LimitError extends SurefetchError {}
/** The client was closed, or the job stopped. */
export class CancelledError extends SurefetchError {}
/** The job's disk or database. */
export class JobError extends SurefetchError {}

const BY_KIND: Record<string, typeof SurefetchError> = {
  account: AccountError,
  request: RequestError,
  target: TargetError,
  service: ServiceError,
  network: NetworkError,
  unconfirmed: UnconfirmedError,
  limit: LimitError,
  cancelled: CancelledError,
  job: JobError,
};

export function errorOf(letter: Letter): SurefetchError {
  const { failure } = JSON.parse(letter.head) as Head;
  return new (BY_KIND[failure.kind] ?? SurefetchError)(letter);
}

export function unlessFailed(letter: Letter): Letter {
  if (letter.hasFailed) throw errorOf(letter);
  return letter;
}
