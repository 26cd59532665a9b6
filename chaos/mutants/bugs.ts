/** One bug: in one source file, `correct` occurs once and becomes `faulty`. */
export interface Mutant {
  name: string
  file: string
  correct: string
  faulty: string
}

function inFile(file: string, mutants: Record<string, [correct: string, faulty: string]>): Mutant[] {
  return Object.entries(mutants).map(([name, [correct, faulty]]) => ({ name, file: `src/${file}.ts`, correct, faulty }))
}

export const MUTANTS: Mutant[] = [
  ...inFile('raft/raft', {
    'forget-vote-on-restart': ['this.vote = stored.hardState.vote', 'this.vote = null'],
    'vote-twice': [' && (this.vote ?? from) === from', ''],
    'vote-before-sync': ['this.awaitingSync.push({ to: from, message })', 'this.outbox.push({ to: from, message })'],
    'vote-for-shorter-log': ['!notInLease || !canVote || logCompare < 0', '!notInLease || !canVote'],
    'compare-logs-by-length': ['request.lastTerm - last.term || request.lastIndex', 'request.lastIndex'],
    'follow-with-stalled-disk': ['        if (this.diskStalled) return\n', ''],
    'lead-without-hearing': ['(this.diskStalled || !this.leaderState.checkQuorum())', '(this.diskStalled)'],
    'install-old-snapshot': ['if (snapshot.index <= this.log.commit) return false', ''],
    'new-leader-rewinds-log-time': ['this.leader = this.id\n', 'this.leader = this.id\n    this.anchorTime()\n'],
    'log-time-from-old-anchor': [
      'onAppend(message)) this.anchorTime()',
      'onAppend(message)) this.timeAnchor.stamp = this.log.last.stamp',
    ],
  }),
  ...inFile('raft/follower', {
    'acknowledge-before-sync': [
      'Math.min(Math.max(this.verified, log.commit), log.stable)',
      'Math.max(this.verified, log.commit)',
    ],
    'commit-unverified-entries': ['Math.min(commit, this.verified)', 'Math.min(commit, log.last.index)'],
    'skip-term-check': ['log.termAt(prevIndex) !== prevTerm', 'prevIndex > log.last.index'],
  }),
  ...inFile('raft/leader', {
    'leader-counts-itself-before-sync': ['voter === id ? log.stable', 'voter === id ? log.last.index'],
    'commit-old-term-by-counting': ['index > log.commit && log.termAt(index) === this.term', 'index > log.commit'],
    'read-without-quorum-round': ['id, round: this.round + 1', 'id, round: 0'],
    'read-on-earlier-round': ['id, round: this.round + 1', 'id, round: Math.max(1, this.round - 1)'],
    'change-before-own-term-commits': [
      'return !this.termCommitted || !membershipCommitted',
      'return !membershipCommitted',
    ],
    'change-while-one-is-pending': [' || !membershipCommitted || membership.outgoing', ' || membership.outgoing'],
    'change-without-joint-membership': ['sameVoters ? [] : current.voters', '[]'],
    'ids-reused': ['Math.max(current.lastId, ...members', 'Math.max(...members'],
    'read-before-own-term-commits': ['this.reads.length === 0 || !this.termCommitted', 'this.reads.length === 0'],
  }),
  ...inFile('raft/quorum', {
    'half-is-a-majority': ['ids.length >> 1', '(ids.length - 1) >> 1'],
    'joint-counts-new-voters-only': [
      'Math.min(majorityValue(voters), majorityValue(outgoing))',
      'majorityValue(voters)',
    ],
    'joint-counts-old-voters-only': [
      'Math.min(majorityValue(voters), majorityValue(outgoing))',
      'majorityValue(outgoing)',
    ],
  }),
  ...inFile('raft/log', {
    'cut-log-on-late-append': ['index > this.commit && this.termAt(index) !== term', 'index > this.commit'],
    'membership-outlives-truncation': ['.filter((entry) => entry.index < index)', ''],
    'newcomer-obeys-older-memberships': [' && entry.membership.revision > this.base.membership.revision', ''],
    'late-sync-vouches-for-new-entries': ['this.stable = this.handedToDisk\n', 'this.stable = this.last.index\n'],
  }),
  ...inFile('replica/read-index', { 'read-before-applying': ['batch.index <= applied', 'batch.index < Infinity'] }),
  ...inFile('replica/proposer', { 'no-ticks': ['<= 0) this.append([])', '<= 0) void 0'] }),
  ...inFile('replica/membership/controller', {
    'promote-before-catching-up': ['progress.match >= target.index && ', ''],
    'remove-without-roll-call': ['      if (!this.wouldKeepQuorum(leaderState, request, next)) return\n', ''],
  }),
  ...inFile('replica/membership/requests', {
    'acknowledge-uncommitted-change': ['log.committedMembership, listedLeader', 'log.membership, listedLeader'],
  }),
  ...inFile('replica/rollback/detector', {
    'ignore-rollback': [
      '!seen || seen.writes <= this.host.evidence.writesThrough(seen.incarnation)',
      '!seen || seen.incarnation >= 0',
    ],
  }),
  ...inFile('replica/rollback/conflicts', {
    'conflict-with-stale-leader': ['    if (term < this.raft.term) return\n', ''],
  }),
  ...inFile('replica/rollback/evidence', {
    'mark-ahead-of-sync': ['this.mark = start\n', 'this.mark = { ...start, writes: start.writes + 1 }\n'],
  }),
  ...inFile('replica/consistency-checker', {
    'audit-ignores-majority': ['!hasQuorum(log.membership, (voter) => hashes?.get(voter) === theirs)', 'false'],
    'audit-only-warns': ['!hasQuorum(log.membership, (voter) => hashes?.get(voter) === theirs)', 'true'],
  }),
  ...inFile('replica/replica', {
    'snapshot-undoes-admission': ['membership.revision > sent.membership.revision', 'false'],
    'dismiss-on-uncommitted-change': [
      '[...committed.members, ...added], committed.lastId',
      'committed.members, membership.lastId',
    ],
    'go-on-after-disk-error': [
      '(error: unknown) => this.fail(error)',
      '() => this.handle(() => then?.(undefined as T))',
    ],
  }),
  ...inFile('replica/checkpoints', {
    'checkpoint-index-runs-ahead': [
      '...log.snapshotMetaAt(applied), hash',
      '...log.snapshotMetaAt(log.last.index), hash',
    ],
  }),
  ...inFile('replica/snapshot-receiver', {
    'stage-over-old-snapshot': [
      'stage(records, number === 0)',
      'stage(records, this.newest.transfer === 1 && number === 0)',
    ],
  }),
  ...inFile('storage/level-disk', {
    'write-without-sync': ['{ sync: true }', '{ sync: false }'],
    'vote-not-witnessed': ['before.term !== this.head.term || before.vote !== this.head.vote', 'false'],
    'keep-deleted-records': ['batch.set(statePrefix + key,', 'if (value !== null) batch.set(statePrefix + key,'],
    'journal-without-sync': ['this.wal.file.sync()', 'Promise.resolve()'],
    'quick-write-without-sync': ['    file.syncNow()\n', ''],
    'journal-not-taken-over': ['    putEntries()\n    if (install)', '    this.unbatched = []\n    if (install)'],
    'vote-in-journal': [' || hardState.vote !== vote', ''],
  }),
  ...inFile('storage/wal', {
    'replay-old-journal': ['record?.writes === after + writes.length + 1', 'record'],
    'damaged-journal-passes-for-torn': ['later > last', 'false'],
  }),
  ...inFile('base/checksum', { 'checksum-not-checked': ['if (!hasValidChecksum(key, sealed))', 'if (false)'] }),
  ...inFile('storage/recovery', {
    'gap-in-log-ignored': ['last.index === head.lastIndex && last.term === head.lastTerm', 'true'],
  }),
  ...inFile('storage/head-copy', {
    'lost-tail-ignored': ['latest > head.writes', 'false'],
    'trust-unsynced-witness': ['      await file.sync()\n      const headCopy', '      const headCopy'],
  }),
  ...inFile('machine/store', {
    'checkpoint-misses-dirty-record': [
      'const changes = [...this.unsaved]',
      'const changes = [...this.unsaved].slice(0, 6)',
    ],
  }),
  ...inFile('machine/core/leases', {
    'skip-deduplication': [
      '    while (lease.replies.length <',
      '    if (seq < lease.next) Object.assign(lease, { next: seq, replies: [] })\n    while (lease.replies.length <',
    ],
    'expire-lease-early': ['lease.deadline = now + lease.ttl', 'lease.deadline = now + 0.85 * lease.ttl'],
    'forget-replies-early': ['Math.max(0, ack - (lease.next - lease.replies.length))', 'Infinity'],
  }),
  ...inFile('machine/core/counters', {
    'fence-counter-not-saved': [
      'this.table.save(this.row)\n    return',
      "if (counter !== 'fence') this.table.save(this.row)\n    return",
    ],
  }),
  ...inFile('machine/modules', {
    'grants-not-announced-again': ['requests.grantsAmong(lease.id, seqs)', 'requests.grantsAmong(lease.id, [])'],
    'admissions-not-announced-again': ['if (admitted.length > 0) this', 'if (false) this'],
    'expiry-grants-no-waiter': ['    work.beginPhase()\n    this.settle(now)\n', '    work.beginPhase()\n'],
  }),
  ...inFile('machine/core/lease-commands', {
    'renewal-without-recalls': ['this.modules.recalls.of(lease.id)', 'undefined'],
  }),
  ...inFile('machine/sessions/grants', {
    'grant-not-marked-dirty': ['      this.requestTable.save(request)\n', ''],
    'every-ending-rolls-back': [
      "const wanted = asked === 'abort' ? action.onAbort : asked",
      "const wanted = 'rollback'",
    ],
    'abort-always-rolls-back': ['? action.onAbort : asked', "? 'rollback' : asked"],
    'choice-reaches-every-session': ["this.revoke(grant, 'abort', cause)", 'this.revoke(grant, choice.as, cause)'],
    'revoke-without-waiting': ['if (hold.orphaned) return this.end(grant, as)', 'return this.end(grant, as)'],
    'owned-hold-ends-with-lease': ['grant.owner === null || hold.revokedAs', 'true'],
    'cooldown-cut-short': [
      'this.delay(session, action.cooldown,',
      'this.delay(session, { ...action.cooldown, ms: 1 },',
    ],
    'grant-ends-by-new-rules': [
      'const action = session.endRulesOf(grant, part)',
      'const action = session.action(part.action)',
    ],
    'count-ignored-at-start': ['start, session.row.marking, part.count)', 'start, session.row.marking)'],
  }),
  ...inFile('machine/sessions/requests', {
    'cancel-keeps-late-grant': ['() => this.grants.rollBackUnseen(request)', '() => undefined'],
    'grant-if-any-part-is-free': ['return targets.every(', 'return targets.some('],
  }),
  ...inFile('machine/sessions/scheduler/wait-queues', {
    'patience-lost-on-restore': ['    this.patienceTimers.track(waiter)\n', ''],
  }),
  ...inFile('machine/sessions/session-table', {
    'forget-idle-rate': [' && sliceCount(row) === 0', ''],
    'set-forgets-holders': [
      'tokens + tokensIn(after.net.initial, place) - tokensIn(before.net.initial, place)',
      'tokensIn(after.net.initial, place) || tokens',
    ],
  }),
  ...inFile('machine/sessions/updates/waiters', {
    'update-never-resumes-granting': ['    sessionTable.dropEarlierProtocols(session)\n', ''],
  }),
  ...inFile('machine/sessions/returns', {
    'return-tokens-early': ['(now + delayMs) / sliceMs', '(now + delayMs / 2) / sliceMs'],
    'refund-tokens-twice': ['if (slice?.[0] !== due) return', 'if (!slice) return'],
  }),
  ...inFile('machine/sessions/scheduler/service-order', {
    'priorities-reversed': ['b.priority - a.priority', 'a.priority - b.priority'],
  }),
  ...inFile('machine/sessions/scheduler/reservation-rules', {
    'no-reservations': ['if (!this.wouldBeEnabled(rootDemand)) continue', 'continue'],
    'capped-class-reserves-pool': ['reservesAll ? demand.readSet : demand.lacking()', 'demand.readSet'],
  }),
  ...inFile('machine/sessions/quotas', {
    'quota-skips-open-sessions': ['if (givesParams(previous) || givesParams(row))', 'if (false)'],
  }),
  ...inFile('machine/sessions/quota-table', {
    'general-quota-wins': ['      if (value !== undefined) break\n', ''],
  }),
  ...inFile('machine/core/recalls', {
    'recalls-in-stored-order': ['.sort((a, b) => a.seq - b.seq)', ''],
  }),
  ...inFile('machine/messaging/queues', {
    'acknowledge-what-was-not-seen': ['inbox.first; item && item.position <= through', 'inbox.first; item'],
    'retry-at-the-back': [
      "position: assertDefined(claimedFrom, 'the claim'),",
      "position: this.counters.next('fence'),",
    ],
    'attempts-not-counted': ['failed ? (claim.attempts ?? 0) + 1 : claim.attempts', 'claim.attempts'],
  }),
  ...inFile('machine/messaging/flow-control', {
    'withdrawn-message-stays': ['    this.remove(blocked)\n    return { status', '    return { status'],
  }),
  ...inFile('machine/messaging/channels/layers', {
    'window-ignored': ['.find(({ inbox }) => isFull(inbox, window))', '.find(() => false)'],
  }),
  ...inFile('machine/messaging/channels/channel', {
    'claim-leaves-with-receiver': [
      'this.workQueue.removeListener(receiver, 0)',
      'this.workQueue.removeListener(receiver, Infinity)',
    ],
  }),
  ...inFile('machine/messaging/channels/receiver-set', {
    'receivers-in-stored-order': ['a.participant.arrival - b.participant.arrival', '0'],
  }),
  ...inFile('machine/messaging/groups/groups', {
    'emit-dropped': ['} of emissions) {', '} of emissions.slice(fence % 2)) {'],
  }),
  ...inFile('machine/messaging/groups/claims', {
    'dr-never-yields': ["if (primary.row.site === 'dr') this.group.assignment.markRolesOutdated()", ''],
  }),
  ...inFile('machine/messaging/groups/prefetch', {
    'suspects-claimed-together': ['!item || item.suspect || !slot.claim || slot.claim.suspect', '!item || !slot.claim'],
  }),
  ...inFile('client/groups/claim-pipeline', {
    'next-handler-gets-old-state': ['this.latest = { fence, state }', 'this.latest = { fence, state: basis || state }'],
  }),
  ...inFile('machine/messaging/groups/group', {
    'claim-forgotten-at-restore': ['for (const slot of this.slots) this.prefetcher.restore(slot)', ''],
    'crash-blames-first-of-many': ['this.prefetcher.isPipelined(slot) && !slot.claim?.suspect', 'slot.aheadCount < 0'],
    'standby-gets-later-state': ['state: this.stateOf(slot) }', 'state: state ?? this.stateOf(slot) }'],
  }),
  ...inFile('client/messaging/inbox', {
    'refetch-from-the-start': [
      "    this.leadingParts = ''\n    this.fetch()",
      "    this.leadingParts = ''\n    this.after = this.acknowledged\n    this.fetch()",
    ],
  }),
  ...inFile('client/messaging/channel-receiver', {
    'deliver-what-was-given-back': ['if (message.loop !== undefined && message.loop !== loop.number) continue', ''],
  }),
  ...inFile('client/messaging/pending-send', {
    'withdrawal-taken-for-admission': ["if (reply.status === 'blocked') this.fail", 'if (false) this.fail'],
  }),
  ...inFile('machine/schedules/ticks', {
    'accept-stale-tick': ['if (row?.revision !== step.revision) continue', 'if (!row) continue'],
    'forget-tick-on-restart': ['      this.table.save(row)\n', '      row.revision++\n'],
  }),
  ...inFile('machine/workflows/dispatch/attempt', {
    'adopt-result-on-changed-data': ['if (adoptable.basis !== run.dataVersionOf(taskPlan))', 'if (false)'],
  }),
  ...inFile('machine/workflows/dispatch/dispatcher', {
    'task-keeps-spent-tokens': ['taskGrants.hasSpent(job) ? 0 :', 'false ? 0 :'],
    'adopt-rolled-back-attempt': ['candidates.filter((one) => one.fence !== fence)', 'candidates'],
  }),
  ...inFile('machine/workflows/interpreter', {
    'rerun-after-adoption': ['if (job && job !== winner)', 'if (false)'],
    'broken-condition-skips': ['if (this.settings.version < 2) return this.skip(', 'if (true) return this.skip('],
  }),
  ...inFile('spec/workflow/joins', {
    'join-waits-for-nothing': ['if (done >= rule.done &&', 'if (done + 1 >= rule.done &&'],
  }),
  ...inFile('machine/workflows/job-revocation', {
    'free-permit-of-running-task': [
      "if (state === 'running') return this.recall(job, error)",
      "if (state === 'running') return this.close(job)",
    ],
    'forget-rollback': ['if (!job.taskPlan.task.transactional) return', "if (duty === 'run') return"],
  }),
  ...inFile('machine/workflows/human-tasks', {
    'former-claimant-completes': ['if (isClaimant(job, by, token)) return job', 'if (job) return job'],
  }),
  ...inFile('machine/workflows/dispatch/attempt-results', {
    'repeated-result-refused': ['if (task.winner === fence) return', 'if (false) return'],
  }),
  ...inFile('machine/workflows/waiting/sleep', {
    'sleep-counted-from-zero': ['historyWriter.now + sleep.forMs', 'sleep.forMs'],
    'report-wakes-later-sleeps': [' && queue.nextDue <= time', ' && (queue.nextDue <= time || job.row.wakeAt)'],
  }),
  ...inFile('machine/workflows/waiting/signal-store', {
    'consumed-signal-id-forgotten': [
      'if (row.id === null) return this.delete',
      'if (row.body !== null) return this.delete',
    ],
  }),
  ...inFile('machine/workflows/assignments', { 'iterations-share-a-key': ['`#${iteration}`', "'#'"] }),
  ...inFile('machine/workflows/operating/pauses', {
    'pause-leaves-jobs-queued': ['for (const job of run.jobs) withdraw(components, job)', ''],
  }),
  ...inFile('machine/workflows/operating/attempt-ids', {
    'report-reaches-task-at-old-index': [
      'if (!names) return run.taskPlans[index]',
      'if (run) return run.taskPlans[index]',
    ],
  }),
  ...inFile('machine/workflows/undo/effects', {
    'unknown-outcome-not-undone': ['return doubtful ?', 'return doubtful && false ?'],
  }),
  ...inFile('machine/workflows/undo/undoing', {
    'undone-in-any-order': ['if (mustWait) unfinished', 'if (false) unfinished'],
  }),
  ...inFile('machine/workflows/jobs', {
    'job-not-saved': ['    this.table.save(job.row)\n    this.runs.noteChange', '    this.runs.noteChange'],
  }),
  ...inFile('machine/workflows/delegation/fan-outs', {
    'item-beyond-concurrency': ['items.size < planOf(job).concurrency', 'items.size <= planOf(job).concurrency'],
    'doubtful-item-not-undone': [' || source.isDoubtful(index)', ''],
  }),
  ...inFile('machine/workflows/delegation/child-runs', {
    'parent-leaves-undoing-child': [
      'if (child.isLive) followParent',
      'if (child.isLive && stopping) takeResult(components, job, child)\n  else if (child.isLive) followParent',
    ],
  }),
  ...inFile('client/workflows/worker', {
    'task-holds-past-its-lease': ['assignment?.holds ?', 'false ?'],
  }),
  ...inFile('machine/core/turns', { 'turn-never-ends': ['used + 1 < weight', 'weight > 0'] }),
  ...inFile('api/limits', { 'no-drift-margin': ['DRIFT_MARGIN = 0.1', 'DRIFT_MARGIN = 0'] }),
  ...inFile('client/lease/deadline', {
    'count-lease-from-reply': ['this.renewedAt + this.lastsMs', 'this.clock.now() + this.lastsMs'],
  }),
  ...inFile('client/lease/pipeline', {
    'doubt-reported-as-refusal': ['call.sent || call.persistent ? outcomeUnknown', 'call.persistent ? outcomeUnknown'],
    'skip-lost-replies': [
      '    const before = this.ack\n',
      '    const before = this.ack\n    this.ack = Math.max(this.ack, firstSeq)\n',
    ],
    'resend-under-new-lease': ['sent ? outcomeUnknown(problem) : new NeverSent(problem)', 'new NeverSent(problem)'],
  }),
  ...inFile('client/sessions/request', {
    'unanswered-request-not-withdrawn': ['if (this.call.sent) this.plan', 'if (false) this.plan'],
    'late-grant-delivered': ['      if (isLate) return this.refresh()\n', ''],
  }),
]

export function applyMutant({ name, file, correct, faulty }: Mutant, source: string): string {
  const parts = source.split(correct)
  if (parts.length === 2) return parts.join(faulty)
  throw new Error(`${name} cannot be planted: ${file} has ${JSON.stringify(correct)} ${parts.length - 1} times`)
}
