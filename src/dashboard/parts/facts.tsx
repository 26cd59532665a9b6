import { type ComponentChildren, Fragment } from 'preact'

/** Shows a card of facts by their headings, and leaves out those that are empty. */
export const Facts = ({ of }: { of: Record<string, ComponentChildren> }) => (
  <dl class="card facts">
    {Object.entries(of)
      .filter(([, content]) => content)
      .map(([heading, content]) => (
        <Fragment key={heading}>
          <dt>{heading}</dt>
          <dd>{content}</dd>
        </Fragment>
      ))}
  </dl>
)
