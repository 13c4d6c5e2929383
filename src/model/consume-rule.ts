export const OTHER_CONTENT_POLICIES = ['park', 'skip', 'apply'] as const;
export type OtherContentPolicy = (typeof OTHER_CONTENT_POLICIES)[number];

/** What tells the messages of one key apart. */
export interface Content {
  /** '' without one. */
  readonly storedTag: string;
  readonly bodyDigest: number;
  /** 0 without a message id. */
  readonly idDigest: number;
}

export interface AppliedEvent extends Content {
  /**
   * 0 for the first event of a key and tag, and above 0 for other content. Below 0 for a message that format 1 had
   * read under an applied key: it applied one of those, and dropped the rest.
   */
  readonly variant: number;
}

/** What a group has applied under one key. */
export interface KeyHistory {
  /** Format 1 applied it, and recorded neither tag nor body. */
  untagged: boolean;
  readonly events: AppliedEvent[];
}

/** `conflict`: the key and tag came with other content before. `uncertain`: format 1 may have applied it. */
export type Novelty = 'new' | 'duplicate' | 'conflict' | 'uncertain';

export function noveltyOf(message: Content, history: KeyHistory | undefined): Novelty {
  if (history === undefined) return 'new';
  const candidates = history.events.filter(({ variant }) => variant < 0);
  const sameTag = history.events.filter(({ storedTag }) => storedTag === message.storedTag);
  const isCopy = ({ variant, bodyDigest, idDigest }: AppliedEvent): boolean =>
    (variant >= 0 || candidates.length === 1) &&
    (bodyDigest === message.bodyDigest || (idDigest !== 0 && idDigest === message.idDigest));
  if (sameTag.some(isCopy)) return 'duplicate';
  if (history.untagged && candidates.length === 0) return 'uncertain';
  if (candidates.length > 1 && sameTag.some(({ variant }) => variant < 0)) return 'uncertain';
  return sameTag.length > 0 ? 'conflict' : 'new';
}

export function variantFor(message: Content, history: KeyHistory | undefined): number {
  const taken = history?.events.some(
    ({ storedTag, variant }) => storedTag === message.storedTag && variant === 0,
  );
  return taken ? message.bodyDigest + 1 : 0;
}
